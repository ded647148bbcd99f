# The paper's comparisons with SmolLM2-135M, for a CPU. docs/results.md has what came out, and how the settings were chosen.
output_dir: outputs/cpu_study
seeds: [1]

shared:
  small: &small
    model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
    gradient_checkpointing: false
    save_strategy: "no"
    eval_strategy: "no"
  sft: &sft {<<: *small, command: train sft, max_steps: 24, per_device_train_batch_size: 4}
  grpo: &grpo {<<: *small, command: train grpo, prompts_per_step: 4, per_device_train_batch_size: 32, logging_steps: 1}
  rl: &rl
    <<: *grpo
    dataset_name: $benchmarks
    format_warmup_steps: 24
    max_steps: 16
    max_completion_length: 40
    learning_rate: 1.0e-5
  real: &real
    dataset_name: $benchmarks
    backend: transformers
    limit: 150
    max_new_tokens: 112
    batch_size: 32
    models: [backbone, backbone_bare, direct_sft, long_thought_sft, system1, system2, hc, timehc]
  stories: &stories
    command: data generate
    people: 4
    rooms: 1
    objects: 1
    containers: 3
    choices: 3
    min_events: 5
    max_events: 7
    event_kinds: moves,exits
  # One pass over 96 stories, so both halves of every order pair are seen.
  arm: &arm
    <<: *grpo
    model_name_or_path: $start
    dataset_name: $stories
    seeds: [1, 2, 3]
    max_steps: 24
    max_completion_length: 12
    learning_rate: 3.0e-6
  generated: &generated
    dataset_name: $held_out
    backend: transformers
    max_new_tokens: 14
    batch_size: 32
    models: [start, stories_hc, stories_timehc, stories_advantage, stories_pairs]

data:
  benchmarks: {command: data prepare, sources: "tomi,socialiqa,simpletom"}
  traces:
    command: traces
    model_name_or_path: HuggingFaceTB/SmolLM2-360M-Instruct
    backend: transformers
    dataset_name: $benchmarks
    limit: 96
    max_new_tokens: 96
    batch_size: 48
    open_think: true
  # Trained on depths 0 to 2, and tested on 0 to 4.
  lessons: {<<: *stories, count: 1536, max_depth: 2, order_pairs: 0}
  stories: {<<: *stories, count: 96, max_depth: 2, order_pairs: 0, seed: 1}
  pairs: {<<: *stories, count: 96, max_depth: 2, order_pairs: 1, seed: 1}
  held_out: {<<: *stories, count: 200, split: test, order_pairs: 1}
  # Test stories in the words of training, since this model fails on the words that held_out keeps back.
  familiar: {<<: *stories, count: 400, split: test, order_pairs: 1, no_hold_back: true, seed: 2}

models:
  # From the backbone, GRPO stays at chance on these stories. So every arm starts from SFT, and then learns the tags.
  # First, since it is the longest stage and twelve others wait for it.
  taught: {<<: *sft, paradigm: direct_sft, dataset_name: $lessons, max_steps: 192, seeds: [7]}
  start:
    <<: *sft
    model_name_or_path: $taught
    dataset_name: $lessons
    seeds: [7]
    paradigm: hc
    format_only: true
    format_modes: [intuitive]
    max_steps: 12
    per_device_train_batch_size: 2
  backbone: {model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct}
  backbone_bare: {model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct, paradigm: direct_sft}
  direct_sft: {<<: *sft, paradigm: direct_sft, dataset_name: $benchmarks}
  long_thought_sft: {<<: *sft, paradigm: long_thought_sft, dataset_name: $traces}
  system1: {<<: *rl, paradigm: system1}
  system2: {<<: *rl, paradigm: system2}
  hc: {<<: *rl, paradigm: hc}
  timehc: {<<: *rl, paradigm: timehc}
  stories_hc: {<<: *arm, paradigm: hc}
  stories_timehc: {<<: *arm, paradigm: timehc}
  stories_advantage: {<<: *arm, paradigm: timehc, temporal_mode: advantage, temporal_mu: 1.0}
  stories_pairs: {<<: *arm, paradigm: timehc, temporal_mode: advantage, temporal_mu: 1.0, dataset_name: $pairs}

evaluations:
  real: *real
  votes: {<<: *real, votes: 4, models: [long_thought_sft]}
  waits: {<<: *real, waits: 1, models: [long_thought_sft]}
  generated: *generated
  shuffled: {<<: *generated, control: shuffled}
  taught: {<<: *generated, models: [taught]}
  familiar: {<<: *generated, dataset_name: $familiar}
  familiar_shuffled: {<<: *generated, dataset_name: $familiar, control: shuffled}
  familiar_taught: {<<: *generated, dataset_name: $familiar, models: [taught]}

report:
  baseline: [backbone_bare-real, stories_hc-seed1-generated, stories_hc-seed1-familiar]
  focus: timehc-seed1-real
