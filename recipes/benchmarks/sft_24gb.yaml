# The same lessons for a 1.5B model, with LoRA on one GPU of 24 GB. It has not been run, and its settings are a proposal.
# Data: timehc data prepare --output_dir data/lessons --test_only tombench --with_reasoning --lessons 1000
base: benchmarks/sft
model_name_or_path: Qwen/Qwen2.5-1.5B-Instruct
output_dir: outputs/benchmarks_sft_24gb

use_peft: true
lora_r: 32
lora_alpha: 64
lora_dropout: 0.0
lora_target_modules: all-linear
freeze_embeddings: false

# Eight stories a step, and about two passes over the data.
gradient_accumulation_steps: 4
max_steps: 1500
muon_learning_rate: null
learning_rate: 2.0e-4
warmup_steps: 30
gradient_checkpointing: true
eval_strategy: steps
eval_steps: 100
save_steps: 100
per_device_eval_batch_size: 32
load_best_model_at_end: true
