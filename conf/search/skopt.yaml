# scikit-optimize's default optimiser, as a baseline
_target_: emdcli.search.bayesian.skopt_search.SkoptSearch
budget: 100 # measurements per trial, the initial and repeated ones included
initial: null # random designs to start from; null is 10
common_draws: true # measure all of a trial's designs on the same draws
