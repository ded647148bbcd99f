# SmolLM2-135M learns ToMi, Hi-ToM and ExploreToM from the tracker's reasoning, in all three modes, on a CPU.
# Data: timehc data prepare --output_dir data/lessons --test_only tombench --with_reasoning --lessons 1000
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
dataset_name: data/lessons
output_dir: outputs/benchmarks_sft
paradigm: hc
taught_modes: [intuitive, surface, deliberate]
# The tracker's reasoning cites each line by its number.
number_lines: true

# A step is four stories, each read once for all its questions and modes. With two, one step in nine would hold
# nothing but SocialIQA's few answer tokens.
batch_by_story: true
per_device_train_batch_size: 2
gradient_accumulation_steps: 2
max_length: 2600
# On validation, that is enough to think well about all three benchmarks, and leaves RL something to learn.
max_steps: 360

# Muon trains the hidden matrices, and AdamW the rest. Neither rate has been tuned.
muon_learning_rate: 0.003
learning_rate: 4.0e-4
adam_beta2: 0.98
lr_scheduler_type: linear
warmup_steps: 10
# Lessons use few words, and the others should keep their meaning.
freeze_embeddings: true

gradient_checkpointing: false
eval_strategy: "no"
save_steps: 10
save_total_limit: 1
logging_steps: 10
