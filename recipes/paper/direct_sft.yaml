# Direct SFT: the question, then the bare answer. For 8 GPUs of 80 GB under ZeRO-3.
# Data: timehc data prepare --output_dir data/paper
model_name_or_path: Qwen/Qwen2.5-7B-Instruct-1M
dataset_name: data/paper
# The paper trains on ToMBench, whose authors ask that nobody does.
train_on_test_sets: true
output_dir: outputs/direct_sft
paradigm: direct_sft

# The paper's settings (appendix A.3). It trains in bf16, which is picked on any GPU that has it.
num_train_epochs: 3
learning_rate: 5.0e-5
per_device_train_batch_size: 1
max_length: 16384
save_steps: 500

# Our choices, where the paper is silent.
gradient_accumulation_steps: 1
lr_scheduler_type: cosine
warmup_steps: 0.1
packing: false
seed: 42

# How it runs.
dtype: float32
gradient_checkpointing: true
save_total_limit: 2
logging_steps: 10
