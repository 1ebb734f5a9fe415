# The study of docs/ablation.md, starting from mini: `ps4 ablate benchmarks/ablation.yaml -o runs/study`. Allow an hour
# or two on one CPU core. It needs the corpora of `python benchmarks/meetings.py DATA -o runs/meetings`, and CAM++'s file
# from ModelScope's iic/speech_campplus_sv_zh_en_16k-common_advanced.
model_name_or_path: mini
dataset_name: runs/meetings
dataset_config_name: Simulated
validation_fraction: 0
max_enrollment_seconds: 5

whisper_model: openai/whisper-tiny
whisper_trim: true
speaker_model: campplus_cn_en_common.pt

batch_size: 2
max_steps: 80
learning_rate: 2.0e-4
warmup_steps: 5
decay_steps: 50
precision: float32
activation_checkpointing: false
logging_steps: 10
save_steps: 20
save_total_limit: 1
seed: 1

study:
  seeds: 2
  leave_out: true
  variants:
    with remixed solos: {si_sdr_weight: 0.5}
    # At the paper's weights, the gradient of VAD was about a thirtieth of that of CE.
    recommended: {si_sdr_weight: 0.5, vad_weight: 4, dnsmos_weight: 0}
  tests:
    simulated:
      dataset: runs/meetings
      subsets: Simulated
      metrics: sim,timing,si_sdr,leak
      speaker_model: campplus_cn_en_common.pt
    simulated-teachers:
      dataset: runs/meetings
      subsets: Simulated
      split: validation[:40]
      metrics: ter,dnsmos
      asr_model: openai/whisper-tiny
    simulated-wav2vec2:
      dataset: runs/meetings
      subsets: Simulated
      split: validation[:40]
      metrics: ter
      asr_model: facebook/wav2vec2-base-960h
    ami:
      dataset: runs/meetings
      subsets: AMI
      metrics: ter,sim,dnsmos,timing,leak
      asr_model: openai/whisper-tiny
      speaker_model: campplus_cn_en_common.pt
    ami-wav2vec2:
      dataset: runs/meetings
      subsets: AMI
      metrics: ter
      asr_model: facebook/wav2vec2-base-960h
