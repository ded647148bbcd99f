# SmolLM2-135M learns ToMi, Hi-ToM and ExploreToM from the tracker's reasoning, in all three modes, on a CPU.
# Data: timehc data prepare --output_dir data/lessons --test_only tombench --with_reasoning --lessons 1000
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
dataset_name: data/lessons
output_dir: outputs/benchmarks_sft
paradigm: hc
taught_modes: [intuitive, surface, deliberate]

# A step is two stories, each read once for all its questions and modes.
batch_by_story: true
per_device_train_batch_size: 2
max_length: 2400
max_steps: 1200

learning_rate: 3.0e-4
lr_scheduler_type: linear
warmup_steps: 10
# Lessons use few words, and the others should keep their meaning.
freeze_embeddings: true

gradient_checkpointing: false
eval_strategy: "no"
save_steps: 20
save_total_limit: 1
logging_steps: 10
