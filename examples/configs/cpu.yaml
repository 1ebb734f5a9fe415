# About two minutes on a CPU: the bundled model, on mixtures that the run makes from the bundled synthesized voices.
# It shows the loop at work, and teaches nothing of use. Its one download is whisper-tiny; for the fourth loss, add
# --sim_weight 0.5, which downloads WeSpeaker's encoder too.
model_name_or_path: mini
dataset_name: demo
whisper_model: openai/whisper-tiny
sim_weight: 0

batch_size: 2
max_steps: 15
learning_rate: 2.0e-4
activation_checkpointing: false
logging_steps: 1
eval_steps: 5
output_dir: runs/cpu
