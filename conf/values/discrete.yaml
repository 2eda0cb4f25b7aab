# Independent values from a finite list
_target_: emdcli.values.discrete.DiscreteValues
support: [1.0, 2.0]
probabilities: null # one per value; null makes them equal
cap: null # higher values count as this one
bundle: 0.0 # combinatorial bidders value a bundle at its items' sum plus U[-bundle, bundle]
