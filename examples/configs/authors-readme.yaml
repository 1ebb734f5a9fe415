# The weights in the authors' README, which differ from those in their config: far more similarity, less DNSMOS.
ce_weight: 1.0
sim_weight: 5.0
sim_margin: 0.5
vad_weight: 0.5
dnsmos_weight: 0.2
output_dir: runs/authors-readme
