# My own auction network
defaults: [regretnet, _self_]
model:
  _target_: my_net.Net
  width: 48
