# All weights of a 0.5B model, for one 24 GB card. The other recipes for one card build on this one.
# Data: timehc data prepare --output_dir data/paper
base: paper/timehc
model_name_or_path: Qwen/Qwen2.5-0.5B-Instruct
output_dir: outputs/small_24gb
train_on_test_sets: false
# The paper's bonus nearly cancels. This rule won on the test bed (docs/results.md).
temporal_mode: disagree

# The model is the checkpoint that validates best. Data without a validation split gives a tenth of itself.
validation_share: 0.1
load_best_model_at_end: true
save_steps: 100

# A small model needs the tags taught first, and gets shorter replies and a higher learning rate.
format_warmup_steps: 24
max_completion_length: 512
learning_rate: 2.0e-6
vllm_gpu_memory_utilization: 0.2
