# TimeHC-RL with LoRA on a 0.5B model, for a free 16 GB card such as a T4, which has no bf16.
# Data: timehc data prepare --output_dir data/paper
model_name_or_path: Qwen/Qwen2.5-0.5B-Instruct
dataset_name: data/paper
output_dir: outputs/free_16gb
paradigm: timehc
temporal_alpha: 0.4
temporal_mu: 0.9
temporal_mode: reward
twins: when_needed

use_peft: true
lora_r: 16
lora_alpha: 32
lora_dropout: 0.0
lora_target_modules: all-linear

# The paper's settings, but for shorter texts and the higher learning rate that LoRA needs.
prompts_per_step: 8
num_generations: 8
max_prompt_length: 1024
max_completion_length: 256
learning_rate: 2.0e-5
beta: 0.001
temperature: 1.0
loss_type: grpo
scale_rewards: group
use_bias_correction_kl: false
eval_strategy: steps
eval_steps: 25
# A free machine is taken away without warning.
save_steps: 10
save_total_limit: 2

# Our choices, where the paper is silent.
num_train_epochs: 1
lr_scheduler_type: constant_with_warmup
warmup_steps: 0
epsilon: 0.2
top_p: 1.0
format_warmup_steps: 24
format_warmup_learning_rate: 2.0e-4
seed: 42

# How it runs. Products are in fp16, and the weights and the stream between layers in fp32, where Qwen's cannot overflow.
dtype: float32
fp16: true
gradient_checkpointing: true
# So that the base install is enough.
use_vllm: false
logging_steps: 1
