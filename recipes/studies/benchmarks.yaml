# The paper's Table 2 for SmolLM2-135M on a CPU: how much of a score is SFT, how much RL, and how much the twins?
# docs/results.md says which of its stages have been run.
#
# Fixed before any test score is read: the headline arm is `recommended`, and its closest rival is `timehc`. RL's gain
# is the headline's over `start` and over `more_sft`. The twins' part is `timehc` against `hc`.
output_dir: outputs/benchmarks
seeds: [1]

shared:
  sft: &sft {command: train sft, config: benchmarks/sft, model_name_or_path: $untouched, dataset_name: $lessons}
  rl: &rl {command: train grpo, config: benchmarks/rl, model_name_or_path: $start, dataset_name: $lessons}
  scored: &scored {backend: transformers, batch_size: 64, max_new_tokens: 1500}

data:
  lessons:
    command: data prepare
    test_only: [tombench]
    with_reasoning: true
    lessons: 1000
    validation_rows: 100
  # The same validation and test rows, and the tests that shortcuts and memory cannot pass.
  tests:
    command: data prepare
    sources: [tomi, hitom, exploretom, socialiqa, simpletom, opentom, tomato,
              hitom_fresh, hitom_hard, tomi_reworded, hitom_reworded]
    test_only: [tombench]
    with_reasoning: true
    validation_rows: 100

models:
  untouched: {model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct, paradigm: system1}
  direct_sft: {<<: *sft, config: benchmarks/direct_sft}
  long_thought_sft: {<<: *sft, paradigm: long_thought_sft, taught_modes: [deliberate]}
  # It knows all three modes and has not learned when to use which. Every RL arm starts from this one run.
  start: {<<: *sft}
  system1: {<<: *rl, paradigm: system1}
  system2: {<<: *rl, paradigm: system2}
  hc: {<<: *rl, paradigm: hc, learning_rate: [1.0e-5, 3.0e-5]}
  # Deferred twins give the same advantages, and are sampled only where they could change one.
  timehc: {<<: *rl, seeds: [1, 2, 3], learning_rate: [1.0e-5, 3.0e-5], twins: deferred}
  recommended:
    <<: *rl
    seeds: [1, 2, 3]
    learning_rate: [1.0e-5, 3.0e-5]
    temporal_mode: disagree
    mode_choice: trained
    token_price: 2.0e-4
  # The control. Its steps are an estimate of the RL's compute; study.json has the CPU seconds that each really took.
  more_sft: {<<: *sft, model_name_or_path: $start, seeds: [2], max_steps: 150,
             muon_learning_rate: 0.001, learning_rate: 1.0e-4}

evaluations:
  validation: {<<: *scored, dataset_name: $tests, split: validation, models: []}
  greedy: {<<: *scored, dataset_name: $tests}
  # SFT teaches the modes equally often, so RL could gain by its choice of mode alone. Here all three must think.
  thinking: {<<: *scored, dataset_name: $tests, mode: deliberate, models: [start, more_sft, recommended]}

report:
  published: true
  focus: recommended-seed1-greedy
  baseline: [start-seed1-greedy, more_sft-seed2-greedy, hc-seed1-greedy, timehc-seed1-greedy,
             start-seed1-thinking, more_sft-seed2-thinking]
