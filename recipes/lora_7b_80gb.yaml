# LoRA on the paper's backbone, for one 80 GB card.
# Data: timehc data prepare --output_dir data/paper
base: small_24gb
model_name_or_path: Qwen/Qwen2.5-7B-Instruct-1M
output_dir: outputs/lora_7b_80gb

use_peft: true
lora_r: 32
lora_alpha: 64
lora_dropout: 0.0
lora_target_modules: all-linear
# The frozen base is bf16, and the adapter fp32.
dtype: bfloat16

# As in the paper, but for the learning rate, which LoRA needs higher.
format_warmup_steps: 0
max_completion_length: 2048
learning_rate: 5.0e-6
vllm_gpu_memory_utilization: 0.35
