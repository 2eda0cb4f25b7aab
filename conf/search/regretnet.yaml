# Train an auction network to a regret budget (RegretNet, tuned), or your own network
defaults:
  - override /certifier@_global_.certifier: audit
_target_: emdcli.learning.regret.regretnet.RegretNetSearch
regret_budget: null # mean regret per bidder, in the values' unit; null is 0.001 of the width of their range; 0 skips the misreport search
steps: null # null chooses by the setting's size and the budget
learning_rate: null
hidden: null # layer widths, such as [32, 32, 32]; null chooses by the setting's size
model:
  _target_: null # your own torch.nn.Module; further keys here are its keyword arguments
