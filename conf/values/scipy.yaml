# Independent values from a distribution in scipy.stats
_target_: emdcli.values.scipy.ScipyValues
name: ??? # such as beta, expon or lognorm
shapes: [] # the shape parameters, in SciPy's order
loc: 0.0 # like scale and each shape: a number, a list by item, or a list by bidder of lists by item
scale: 1.0
cap: null # higher values count as this one; an unbounded distribution needs it
bundle: 0.0 # combinatorial bidders value a bundle at its items' sum plus U[-bundle, bundle]
