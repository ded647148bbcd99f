# LoRA on a 0.5B model, for a free 16 GB card such as a T4, which has no bf16.
# Data: timehc data prepare --output_dir data/paper
base: small_24gb
output_dir: outputs/free_16gb

use_peft: true
lora_r: 16
lora_alpha: 32
lora_dropout: 0.0
lora_target_modules: all-linear

# Shorter texts, and the higher learning rates that LoRA needs.
max_prompt_length: 1024
max_completion_length: 256
learning_rate: 2.0e-5
format_warmup_learning_rate: 2.0e-4
# A free machine is taken away without warning.
save_steps: 10

# Products are in fp16, and the weights and the stream between layers in fp32, where Qwen's cannot overflow.
fp16: true
# So that the base install is enough.
use_vllm: false
