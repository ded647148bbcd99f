# Does a temporal rule move a model off a cue that survives a shuffle? For a CPU. docs/results.md has what came out.
output_dir: outputs/order
seeds: [1, 2, 3, 4, 5]

shared:
  # The answer is the place of the last move. Other sentences mention places too.
  stories: &stories
    command: data generate
    terse: true
    no_hold_back: true
    people: 2
    rooms: 1
    objects: 1
    containers: 5
    choices: 0
    min_events: 6
    max_events: 8
    max_depth: 0
    event_kinds: moves,distractors
    order_pairs: 0
  arm: &arm
    command: train grpo
    config: testbed/rl
    model_name_or_path: $start
    dataset_name: $train
    mode_choice: sampled
    twins: always
    max_steps: 100
    prompts_per_step: 16
    per_device_train_batch_size: 128
    max_completion_length: 5
    learning_rate: 1.0e-3
  scored: &scored
    backend: transformers
    max_new_tokens: 5
    batch_size: 250
    models: [start, hc, no_bonus, timehc, discount, disagree, relabelled]

data:
  train: {<<: *stories, count: 4000, planted_cue: 0.9}
  plain: {<<: *stories, count: 4000}
  pairs: {<<: *stories, count: 1600, order_pairs: 1}
  right: {<<: *stories, count: 500, planted_cue: 1, split: test}
  wrong: {<<: *stories, count: 500, planted_cue: 0, split: test}
  uncued: {<<: *stories, count: 500, split: test}

models:
  blank: {command: init, dataset_name: $train}
  start: &start
    command: train sft
    config: testbed/start
    model_name_or_path: $blank
    dataset_name: $train
    mode_mix: [intuitive=1]
    max_steps: 40
    warmup_steps: 5
  hc: {<<: *arm, paradigm: hc}
  # Twins are sampled and not used, so this differs from hc only in the random numbers that they take.
  no_bonus: {<<: *arm, temporal_alpha: 0}
  timehc: *arm
  discount: {<<: *arm, temporal_mode: discount}
  disagree: {<<: *arm, temporal_mode: disagree}
  # The one arm with other data: two orders of each story, each with its own label, and no cue.
  relabelled: {<<: *arm, paradigm: hc, dataset_name: $pairs}
  # Trained with no planted cue.
  plain_start: {<<: *start, dataset_name: $plain}
  plain_hc: {<<: *arm, model_name_or_path: $plain_start, dataset_name: $plain, paradigm: hc}
  plain_disagree: {<<: *arm, model_name_or_path: $plain_start, dataset_name: $plain, temporal_mode: disagree}

evaluations:
  cue_wrong: {<<: *scored, dataset_name: $wrong}
  cue_right: {<<: *scored, dataset_name: $right}
  no_cue: {<<: *scored, dataset_name: $uncued}
  plain: {<<: *scored, dataset_name: $uncued, models: [plain_start, plain_hc, plain_disagree]}

report:
  baseline: [hc-seed1-cue_wrong, hc-seed1-cue_right, hc-seed1-no_cue]
