# The paper's run, with the values of its authors' config. It starts from WeSep's bsrnn_ecapa_vox1, which is in the
# ModelScope dataset wenet/wesep_pretrained_models: unpack it here, or give its folder as --model_name_or_path.
model_name_or_path: bsrnn_ecapa_vox1/avg_model.pt
dataset_name: TaurenMountain/REAL-PS4
max_mixture_seconds: 30
max_enrollment_seconds: 10

whisper_model: openai/whisper-large-v3
ce_weight: 1.0
sim_weight: 0.5
sim_margin: 0.2
vad_weight: 0.5
dnsmos_weight: 0.3

batch_size: 1
num_epochs: 50
learning_rate: 1.0e-5
final_lr_ratio: 0.1
weight_decay: 1.0e-5
max_grad_norm: 5.0
precision: float32
seed: 42

# The authors hold nothing out, and keep the lowest training loss. Set this to 0 to train on every row.
validation_fraction: 0.02
eval_steps: 10000
save_steps: 1000
output_dir: runs/paper
