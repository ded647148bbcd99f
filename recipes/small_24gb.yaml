# TimeHC-RL on all weights of a 0.5B model, for one 24 GB card.
# Data: timehc data prepare --output_dir data/paper
model_name_or_path: Qwen/Qwen2.5-0.5B-Instruct
dataset_name: data/paper
output_dir: outputs/small_24gb
paradigm: timehc
temporal_alpha: 0.4
temporal_mu: 0.9
temporal_mode: reward
twins: when_needed

# The paper's settings, but for shorter replies and a higher learning rate.
prompts_per_step: 8
num_generations: 8
max_prompt_length: 1536
max_completion_length: 512
learning_rate: 2.0e-6
beta: 0.001
temperature: 1.0
loss_type: grpo
scale_rewards: group
use_bias_correction_kl: false
eval_strategy: steps
eval_steps: 25
save_steps: 100

# Our choices, where the paper is silent.
num_train_epochs: 1
lr_scheduler_type: constant_with_warmup
warmup_steps: 0
epsilon: 0.2
top_p: 1.0
format_warmup_steps: 24
seed: 42

# How it runs. The weights stay in fp32, since bf16 would round updates this small away.
dtype: float32
gradient_checkpointing: true
use_vllm: true
vllm_mode: colocate
vllm_gpu_memory_utilization: 0.2
vllm_importance_sampling_mode: token_truncate
save_total_limit: 2
logging_steps: 1
