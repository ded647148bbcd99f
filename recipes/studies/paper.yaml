# The paper's Tables 2 to 4, for one machine of 8 GPUs with 80 GB each. Run it from a checkout.
output_dir: outputs/paper_study
seeds: [42]
accelerate_config: accelerate_configs/zero3.yaml

data:
  paper: {command: data prepare}
  traces:
    command: traces
    dataset_name: $paper
    tensor_parallel_size: 8
    student_name_or_path: Qwen/Qwen2.5-7B-Instruct-1M

models:
  backbone: {model_name_or_path: Qwen/Qwen2.5-7B-Instruct-1M}
  direct_sft: {command: train sft, config: paper/direct_sft, dataset_name: $paper}
  long_thought_sft: {command: train sft, config: paper/long_thought_sft, dataset_name: $traces}
  system1: {command: train grpo, config: paper/system1, dataset_name: $paper}
  system2: {command: train grpo, config: paper/system2, dataset_name: $paper}
  hc: {command: train grpo, config: paper/hc, dataset_name: $paper}
  timehc: {command: train grpo, config: paper/timehc, dataset_name: $paper}

evaluations:
  greedy: {dataset_name: $paper}
  shuffled: {dataset_name: $paper, control: shuffled}
  votes: {dataset_name: $paper, votes: 8, models: [long_thought_sft]}
  waits: {dataset_name: $paper, waits: 1, models: [long_thought_sft]}

report: {published: true}
