# Measure the chosen design again on held-out samples, with intervals that hold with probability 1 - δ
_target_: emdcli.certification.pac.PacCertifier
samples: null # null is a file's held-out rows, else measure.samples, else enough for ε/2
seed: 0 # independent of the run's seed, so that compared runs share their held-out samples
