# Reserves per segment or bidder from a bid log; the default there
_target_: emdcli.search.reserves.search.ReserveSearch
max_rules: null # the most rows in reserves.csv; null is Prebid Server's limit where Prebid can express the policy, else none
action: auto # set replaces today's reserves, and raise_to keeps those that are higher; auto prefers set
