# The last of the three runs that make the bundled model, after mini-encoder.yaml and mini-separator.yaml:
# it learns to stay silent when the target is. Add --speech_folder FOLDER.
model_name_or_path: runs/mini-separator

ce_weight: 0
sim_weight: 0
vad_weight: 0
dnsmos_weight: 0
si_sdr_weight: 1.0
level_weight: 0.5
solo_every: 3

batch_size: 4
optimizer: muon
learning_rate: 7.0e-4
final_lr_ratio: 1
weight_decay: 0.05
warmup_steps: 30
decay_steps: 700
max_steps: 700
seed: 44
precision: float32
activation_checkpointing: false
output_dir: runs/mini
