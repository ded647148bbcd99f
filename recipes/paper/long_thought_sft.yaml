# Long-thought SFT: a teacher's filtered reasoning, then the answer. For 8 GPUs of 80 GB under ZeRO-3.
# Data: timehc traces --dataset_name data/paper --output_file data/traces.jsonl
base: paper/direct_sft
dataset_name: data/traces.jsonl
output_dir: outputs/long_thought_sft
paradigm: long_thought_sft
