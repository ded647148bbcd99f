# TimeHC-RL with LoRA on the paper's backbone, for one 80 GB card.
# Data: timehc data prepare --output_dir data/paper
model_name_or_path: Qwen/Qwen2.5-7B-Instruct-1M
dataset_name: data/paper
output_dir: outputs/lora_7b_80gb
paradigm: timehc
temporal_alpha: 0.4
temporal_mu: 0.9
temporal_mode: reward
twins: when_needed

use_peft: true
lora_r: 32
lora_alpha: 64
lora_dropout: 0.0
lora_target_modules: all-linear

# The paper's settings, but for the learning rate, which LoRA needs higher.
prompts_per_step: 8
num_generations: 8
max_prompt_length: 1536
max_completion_length: 2048
learning_rate: 5.0e-6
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
format_warmup_steps: 0
seed: 42

# How it runs. The frozen base is bf16, and PEFT keeps the adapter in fp32.
dtype: bfloat16
gradient_checkpointing: true
use_vllm: true
vllm_mode: colocate
vllm_gpu_memory_utilization: 0.35
vllm_importance_sampling_mode: token_truncate
save_total_limit: 2
logging_steps: 1
