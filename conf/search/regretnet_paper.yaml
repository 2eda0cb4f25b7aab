# RegretNet with the architecture and augmented Lagrangian of Dütting et al. (2019); takes hours
defaults:
  - override /certifier@_global_.certifier: audit
_target_: emdcli.learning.regret.regretnet_paper.AugmentedLagrangianTrainer
hidden: [100, 100]
steps: 400000
batch: 128
profiles: 640000 # the fixed training sample; each profile keeps its last misreports
learning_rate: 0.001
multiplier: 5.0 # each bidder's initial λ, which increases by ρ times its regret every 100 steps
rho: 1.0
rho_increment: 50.0 # added to ρ every 10,000 steps
misreport_steps: 25
misreport_rate: 0.1 # as a fraction of the range of bids
