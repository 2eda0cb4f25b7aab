# Independent uniform values
_target_: emdcli.values.uniform.UniformValues
low: 0.0 # a number, a list by item, or a list by bidder of lists by item
high: 1.0
cap: null # higher values count as this one
bundle: 0.0 # combinatorial bidders value a bundle at its items' sum plus U[-bundle, bundle]
