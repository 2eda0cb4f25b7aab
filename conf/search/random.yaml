# Uniformly random designs
_target_: emdcli.search.random_search.RandomSearch
budget: 100 # measurements per trial, the initial and repeated ones included
initial: null # random designs to start from; null is 10
common_draws: true # measure all of a trial's designs on the same draws
