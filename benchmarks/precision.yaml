# Whether bfloat16 learns as much as float32: `ps4 ablate benchmarks/precision.yaml -o runs/precision`.
# It needs the corpora of benchmarks/meetings.py, and CAM++'s file as in ablation.yaml.
model_name_or_path: mini
dataset_name: runs/meetings
dataset_config_name: Simulated
max_enrollment_seconds: 5
max_validation_rows: 40

whisper_model: openai/whisper-tiny
whisper_trim: true
speaker_model: campplus_cn_en_common.pt

batch_size: 1
max_steps: 200
learning_rate: 1.0e-4
warmup_steps: 5
decay_steps: 100
precision: float32
activation_checkpointing: false
save_steps: 50
save_total_limit: 1
seed: 1

study:
  seeds: 2
  leave_out: false
  variants:
    bfloat16: {precision: bfloat16}
  tests:
    simulated:
      dataset: runs/meetings
      subsets: Simulated
      metrics: sim,si_sdr,leak
      speaker_model: campplus_cn_en_common.pt
