# The default run, for a laptop's CPU. It generates its own stories.
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
dataset_name: quickstart
output_dir: outputs/quickstart
paradigm: timehc
temporal_mode: disagree

# This model never writes the tags unprompted, so GRPO alone would get no gradient.
format_warmup_steps: 16
format_warmup_learning_rate: 5.0e-5
# The short mode alone, which takes a third of the tokens.
format_warmup_modes: [intuitive]

max_steps: 24
prompts_per_step: 4
num_generations: 8
max_completion_length: 12
learning_rate: 1.0e-5
beta: 0.001

# One pass for the whole step, so that the system prompt is read once too.
per_device_train_batch_size: 32
gradient_checkpointing: false
eval_strategy: "no"
save_strategy: "no"
logging_steps: 4
