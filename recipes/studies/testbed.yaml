# A bench on which thinking pays, for a CPU. docs/testbed.md has what came out.
output_dir: outputs/testbed
seeds: [1, 2, 3, 4, 5]

shared:
  stories: &stories
    command: data generate
    terse: true
    no_hold_back: true
    people: 3
    rooms: 1
    objects: 1
    containers: 5
    choices: 0
    min_events: 8
    max_events: 10
    max_depth: 2
    event_kinds: moves,exits
  arm: &arm {command: train grpo, config: testbed/rl, model_name_or_path: $start, dataset_name: $train}
  scored: &scored
    dataset_name: $test
    backend: transformers
    max_new_tokens: 40
    batch_size: 200
    models: [start, timehc, no_room, hc]

data:
  train: {<<: *stories, count: 6000, order_pairs: 0, with_reasoning: true}
  validation: {<<: *stories, count: 600, split: validation}
  test: {<<: *stories, count: 600, split: test}

models:
  blank: {command: init, dataset_name: $train}
  start: {command: train sft, config: testbed/start, model_name_or_path: $blank, dataset_name: $train}
  timehc: *arm
  # Known to be worse: a deliberate reply is cut off before its answer, so RL learns not to start one.
  no_room: {<<: *arm, paradigm: hc, twins: always, max_completion_length: 12}
  hc: {<<: *arm, paradigm: hc, twins: always}

evaluations:
  validation: {<<: *scored, dataset_name: $validation}
  test: *scored
  intuitive: {<<: *scored, mode: intuitive, models: [start, timehc]}
  surface: {<<: *scored, mode: surface, models: [start, timehc]}
  deliberate: {<<: *scored, mode: deliberate, models: [start, timehc]}

report:
  baseline: [start-seed1-test, start-seed1-validation]
