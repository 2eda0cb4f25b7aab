# Take a saved mechanism.npz, or your own network's weights, instead of training
defaults:
  - override /certifier@_global_.certifier: audit
_target_: emdcli.learning.load.MechanismLoader
path: ??? # the setting comes from this file
scale_bids: null # for bare weights: true if they expect bids divided by the highest possible bid, else false
model:
  _target_: null # your own torch.nn.Module, if the file holds its weights; further keys are its keyword arguments
