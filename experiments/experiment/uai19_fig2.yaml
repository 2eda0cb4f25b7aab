# @package _global_
# UAI 2019, Figure 2: a confidence interval read as a density, and its Gaussian
# emd run experiment=uai19_fig2
defaults:
  - override /search: fixed
search:
  theta: [0.5]
measure:
  epsilon: 0.25
  bound: hoeffding
study:
  title: "Figure 2: a confidence interval as a density"
  pictures: [density]
  quick: certifier.samples=200
