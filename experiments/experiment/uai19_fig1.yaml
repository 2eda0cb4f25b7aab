# @package _global_
# UAI 2019, Figure 1: the better-response graph of the Prisoners' Dilemma
# emd run experiment=uai19_fig1
defaults:
  - override /domain: custom
  - override /search: fixed
  - override /equilibrium: sink
domain:
  _target_: emdcli.domains.external.prisoners_dilemma.PrisonersDilemma
search:
  theta: [1.0]
study:
  title: "Figure 1: the Prisoners' Dilemma's better-response graph"
  quick: measure.samples=200
