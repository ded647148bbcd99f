# Does a model learn to think only where it pays? The test bed's stories, for a CPU. docs/results.md has what came out.
output_dir: outputs/choice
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
  arm: &arm
    command: train grpo
    config: testbed/rl
    model_name_or_path: $start
    dataset_name: $train
    paradigm: hc
    max_steps: 120
    learning_rate: 8.0e-4
  scored: &scored
    dataset_name: $test
    backend: transformers
    max_new_tokens: 40
    batch_size: 200
    models: [start, trained, sampled]

data:
  train: {<<: *stories, count: 6000, order_pairs: 0, with_reasoning: true}
  test: {<<: *stories, count: 600, split: test}

models:
  blank: {command: init, dataset_name: $train, no_reply_marker: true}
  start: {command: train sft, config: testbed/start, model_name_or_path: $blank, dataset_name: $train}
  trained: {<<: *arm, mode_choice: trained, token_price: 0.03}
  sampled: *arm

evaluations:
  test: *scored
  intuitive: {<<: *scored, mode: intuitive, models: [trained]}
  deliberate: {<<: *scored, mode: deliberate, models: [trained]}

report:
  baseline: [sampled-seed1-test]
