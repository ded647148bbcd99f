# QLoRA: an adapter on a 7B model held in 4 bits, for a free 16 GB card. It needs the extra `qlora`. Never run on a GPU.
# Data: timehc data prepare --output_dir data/paper
base: free_16gb
model_name_or_path: Qwen/Qwen2.5-7B-Instruct
output_dir: outputs/qlora_7b_16gb

load_in_4bit: true
use_bnb_nested_quant: true
prompts_per_step: 4
per_device_train_batch_size: 2
