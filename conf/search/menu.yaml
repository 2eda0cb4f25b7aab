# Learn a menu of priced lotteries for one bidder (RochetNet): exactly truthful
defaults:
  - override /certifier@_global_.certifier: audit
_target_: emdcli.learning.truthful.menu.MenuSearch
_domain_: { bidders: 1 } # unless a domain is named
entries: null # lotteries on the menu; null chooses from 32 to 256 by the setting's size
restarts: 2 # trained as one batch; the best is kept
steps: 4000
learning_rate: 0.01
