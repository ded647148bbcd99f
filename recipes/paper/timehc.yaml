# TimeHC-RL as printed. For 8 GPUs of 80 GB under ZeRO-3.
# Data: timehc data prepare --output_dir data/paper
model_name_or_path: Qwen/Qwen2.5-7B-Instruct-1M
dataset_name: data/paper
# The paper trains on ToMBench, whose authors ask that nobody does.
train_on_test_sets: true
output_dir: outputs/timehc
paradigm: timehc
temporal_alpha: 0.4
temporal_mu: 0.9
temporal_mode: reward
twins: always

# The paper's settings (appendix A.3).
prompts_per_step: 8
num_generations: 8
max_prompt_length: 1536
max_completion_length: 2048
learning_rate: 3.0e-7
beta: 0.001
temperature: 1.0
loss_type: grpo
scale_rewards: group
use_bias_correction_kl: false
eval_strategy: steps
eval_steps: 25
save_steps: 500

# Our choices, where the paper is silent.
num_train_epochs: 1
lr_scheduler_type: constant_with_warmup
warmup_steps: 0
epsilon: 0.2
top_p: 1.0
format_warmup_steps: 0
seed: 42

# How it runs. The weights stay in fp32, since bf16 would round updates this small away.
dtype: float32
gradient_checkpointing: true
use_vllm: true
vllm_mode: colocate
vllm_gpu_memory_utilization: 0.3
vllm_importance_sampling_mode: token_truncate
save_total_limit: 2
logging_steps: 1
