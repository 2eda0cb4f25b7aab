# A group can override only those listed before it, so the order matters.
defaults:
  - _self_
  - certifier: pac
  - search: exhaustive
  - values: null
  - equilibrium: cce
  - domain: fpa
  - setting: null
  - experiment: null
  - override hydra/launcher: joblib
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
trials: 1 # independent repeats of a parameter search
workers: null # threads or processes; null uses every core. Results do not depend on it
threads: 1 # torch's threads. Results may depend on it
device: auto # auto, cpu, cuda, cuda:N or mps
label: null # the run's name in tables and legends
out: null # the directory of the run or sweep; null makes a new one under outputs/

measure:
  epsilon: 0.02 # accuracy, as a fraction of each quantity's range
  delta: 0.1 # the probability that a guarantee fails
  bound: betting # betting, bernstein or hoeffding
  samples: null # draws per measurement; overrides epsilon

limits:
  simulations: null
  seconds: null

baseline:
  theta: null # the present design, for a paired interval on the gain over it

constraints: {} # by metric: min, max or min_baseline_ratio, such as +constraints.fill_rate.min=0.9

quick: false # run an experiment's small variant

study: # set by experiments
  title: null
  jobs: [] # each has `overrides`, which may sweep, and optionally the `published` figures to show beside ours
  quick: null # overrides for the small variant
  pictures: [] # figures to draw in addition to the default ones

hydra:
  output_subdir: null
