# The experiments of Hou et al. (arXiv 2505.24500), for one machine of 8 GPUs with 80 GB each. Run it from a checkout.
# Its report has their Tables 2 to 5 and Figure 3 beside the published values, and the modes by data set of Figure 4.
# docs/studies.md says where it departs from the paper, and how to run all of it with a tiny model first.
output_dir: outputs/paper_study
seeds: [42]
accelerate_config: accelerate_configs/zero3.yaml

shared:
  sft: &sft {command: train sft, model_name_or_path: $backbone, dataset_name: $paper}
  rl: &rl {<<: *sft, command: train grpo}

data:
  # Table 1: five benchmarks to train and test on, and three only to test on.
  paper: {command: data prepare}
  # Section 4.1.1: the teacher reasons about each training question, and rules drop the wrong and the poor replies.
  traces:
    command: traces
    model_name_or_path: deepseek-ai/DeepSeek-R1-Distill-Qwen-32B
    dataset_name: $paper
    tensor_parallel_size: 8
    student_name_or_path: $backbone

# The rows of Tables 2 and 3. Each recipe holds the settings of appendix A.3.
models:
  backbone: {model_name_or_path: Qwen/Qwen2.5-7B-Instruct-1M}
  direct_sft: {<<: *sft, config: paper/direct_sft}
  long_thought_sft: {<<: *sft, config: paper/long_thought_sft, dataset_name: $traces}
  system1: {<<: *rl, config: paper/system1}
  system2: {<<: *rl, config: paper/system2}
  hc: {<<: *rl, config: paper/hc}
  timehc: {<<: *rl, config: paper/timehc}

evaluations:
  # Tables 2, 3 and 5, and Figures 3 and 4.
  greedy: {dataset_name: $paper}
  # Table 4: the backbone votes, and the Long-thought SFT model is told to wait.
  votes: {dataset_name: $paper, votes: 8, models: [backbone]}
  waits: {dataset_name: $paper, waits: 1, models: [long_thought_sft]}
  # Not in the paper: whether the temporal reward made the answers depend more on the order of events.
  shuffled: {dataset_name: $paper, control: shuffled, models: [hc, timehc]}

report: {published: true}
