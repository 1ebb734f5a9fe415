# Adapts the released model through LoRA on its LSTMs and their projections. Add --dataset_name for your own corpus.
lora_rank: 8
lora_alpha: 16
learning_rate: 1.0e-4
num_epochs: 3
output_dir: runs/lora
