# The paper's comparisons with SmolLM2-135M, for a CPU. Its settings are the quickstart's, and are not tuned for it.
output_dir: outputs/cpu_study
seeds: [1]

shared:
  small: &small
    model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
    gradient_checkpointing: false
    save_total_limit: 1
    save_steps: 8
  sft: &sft {<<: *small, command: train sft, max_steps: 30, per_device_train_batch_size: 4}
  grpo: &grpo
    <<: *small
    command: train grpo
    format_warmup_steps: 16
    max_steps: 24
    prompts_per_step: 4
    per_device_train_batch_size: 32
    max_completion_length: 32
    learning_rate: 1.0e-5
    eval_strategy: "no"
    twins: when_needed
  arm: &arm {<<: *grpo, dataset_name: $stories, seeds: [1, 2, 3], format_warmup_modes: [intuitive]}
  stories: &stories {command: data generate, people: 4, rooms: 1, min_events: 8, max_events: 10, event_kinds: "moves,exits"}
  real: &real
    dataset_name: $benchmarks
    limit: 120
    max_new_tokens: 128
    models: [backbone, direct_sft, long_thought_sft, system1, system2, hc, timehc]
  generated: &generated
    dataset_name: $held_out
    max_new_tokens: 32
    models: [stories_hc, stories_timehc, stories_advantage, stories_pairs]

data:
  benchmarks: {command: data prepare, sources: "tomi,socialiqa,simpletom"}
  traces:
    command: traces
    model_name_or_path: HuggingFaceTB/SmolLM2-360M-Instruct
    dataset_name: $benchmarks
    limit: 150
    max_new_tokens: 160
    open_think: true
  stories: {<<: *stories, count: 400, max_depth: 2, order_pairs: 0}
  pairs: {<<: *stories, count: 400, max_depth: 2, order_pairs: 1}
  held_out: {<<: *stories, count: 200, split: test, order_pairs: 1}

models:
  backbone: {model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct}
  direct_sft: {<<: *sft, paradigm: direct_sft, dataset_name: $benchmarks}
  long_thought_sft: {<<: *sft, paradigm: long_thought_sft, dataset_name: $traces}
  system1: {<<: *grpo, paradigm: system1, dataset_name: $benchmarks}
  system2: {<<: *grpo, paradigm: system2, dataset_name: $benchmarks}
  hc: {<<: *grpo, paradigm: hc, dataset_name: $benchmarks}
  timehc: {<<: *grpo, paradigm: timehc, dataset_name: $benchmarks}
  # Trained on depths 0 to 2, and tested on 0 to 4.
  stories_hc: {<<: *arm, paradigm: hc}
  stories_timehc: {<<: *arm, paradigm: timehc}
  stories_advantage: {<<: *arm, temporal_mode: advantage, temporal_mu: 1.0}
  stories_pairs: {<<: *arm, temporal_mode: advantage, temporal_mu: 1.0, dataset_name: $pairs}

evaluations:
  real: *real
  votes: {<<: *real, votes: 4, models: [long_thought_sft]}
  waits: {<<: *real, waits: 1, models: [long_thought_sft]}
  generated: *generated
  shuffled: {<<: *generated, control: shuffled}
