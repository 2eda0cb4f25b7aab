# Gaussian process on each interval's mean μ*
defaults: [gp, _self_]
reading: mean
