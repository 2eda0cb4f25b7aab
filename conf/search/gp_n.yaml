# Gaussian process on each interval's mean μ*, with its variance σ*² as noise
defaults: [gp, _self_]
reading: noisy
