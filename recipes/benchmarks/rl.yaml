# The paper's method at the size of a CPU, starting from benchmarks/sft. It has run only for its first 6 steps.
# Data: timehc data prepare --output_dir data/lessons --test_only tombench --with_reasoning --lessons 1000
base: paper/timehc
model_name_or_path: outputs/benchmarks_sft
dataset_name: data/lessons
output_dir: outputs/benchmarks_rl
train_on_test_sets: false

max_steps: 100
prompts_per_step: 4
per_device_train_batch_size: 8
# The tracker's longest reasoning about a training story takes about 1,250 tokens.
max_completion_length: 1300
learning_rate: 1.0e-5
eval_steps: 20
per_device_eval_batch_size: 64
save_steps: 10

use_vllm: false
gradient_checkpointing: false
