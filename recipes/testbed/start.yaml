# The test bed's start: a model from `timehc init` learns all three modes from the tracker's accounts.
# docs/testbed.md has the commands that make its data and its model.
output_dir: outputs/testbed_start
paradigm: hc
system_prompt: ""
# Answering at once is the likeliest opening, and no mode is so rare that RL would never try it.
mode_mix: [intuitive=48, surface=14, deliberate=38]

max_steps: 500
muon_learning_rate: 0.02
learning_rate: 5.0e-3
warmup_steps: 20
lr_scheduler_type: linear

# 32 examples a step, in a pass for the short ones and a pass for the long, since padding costs as much as text.
per_device_train_batch_size: 16
gradient_accumulation_steps: 2
train_sampling_strategy: batch_rebalance
dataset_kwargs: {skip_prepare_dataset: true}
use_cpu: true
# The published figures are from fp32, and a model this small spends its time outside the matrix products.
bf16: false
gradient_checkpointing: false
save_strategy: "no"
logging_steps: 50
