# Gaussian process on the measured values
_target_: emdcli.search.bayesian.gp_search.GaussianProcessSearch
budget: 100 # measurements per trial, the initial and repeated ones included
initial: null # random designs to start from; null is 10
common_draws: true # measure all of a trial's designs on the same draws
reading: value # what is modelled: value, mean (μ*) or noisy (μ* with variance σ*²)
