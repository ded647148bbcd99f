# RL on the test bed, from a model that testbed/start trained. The demo and every arm of studies/testbed use it.
# docs/testbed.md has the commands that make its data and its model.
output_dir: outputs/testbed_rl
paradigm: timehc
system_prompt: ""
twins: deferred

max_steps: 200
prompts_per_step: 4
num_generations: 8
max_completion_length: 40
# At 3e-4 the model learns to think after <answer> too, since a malformed right reply earns more than a wrong one.
learning_rate: 1.0e-4
lr_scheduler_type: linear
beta: 0.0

use_cpu: true
# The published figures are from fp32, and a model this small spends its time outside the matrix products.
bf16: false
per_device_train_batch_size: 32
gradient_checkpointing: false
eval_strategy: "no"
save_strategy: "no"
logging_steps: 20
