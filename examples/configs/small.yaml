# A model of 4.9 M weights from nothing, speaker encoder included, on simulated mixtures. It is sized for one large GPU.
# Add --speech_folder FOLDER. On a CPU, also add:
#   --batch_size 2 --mixture_seconds 2 --enrollment_seconds 3 --speaker_id_batch_size 16 --speaker_pretraining_steps 400
task: supervised
model_name_or_path: null
model_config:
  n_fft: 768
  hop_length: 256
  band_widths: [8, 8, 8, 8, 8, 8, 8, 8, 16, 16, 16, 16, 32, 32, 64, 129]
  input_channels: [real, imag, magnitude, tf_map]
  compression: 0.3
  tf_map_power: 0.5
  tf_map_sharpness: 50
  hidden_size: 96
  lstm_size: 128
  num_blocks: 6
  fused_blocks: 6
  mask_sizes: [192]
  speaker_channels: 192
  speaker_embedding_size: 128
  normalize_embedding: true
  freeze_speaker_encoder: false

mixture_seconds: 4
enrollment_seconds: 4
vary_lengths: true
scene_share: 0.6
narrowband_share: 0.12
similar_share: 0.33
solo_every: 7

snr_weight: 1
spectrum_weight: 8
speaker_id_weight: 0.4
speaker_id_margin: 0.15
speaker_pretraining_steps: 1500
embedding_noise: 0.7  # an unseen speaker's embedding is less sure than a known one's

batch_size: 32
max_minutes: 20
optimizer: muon
learning_rate: 2.0e-3
weight_decay: 0.1
warmup_steps: 100
final_lr_ratio: 1
decay_share: 0.65  # runs gain most while their rate falls
activation_checkpointing: false
save_steps: 1000
output_dir: runs/small
