# Does a model learn to think only where it pays? The test bed's stories, for a CPU. docs/results.md has what came out,
# and `timehc demo` runs the arm `trained`.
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
    twins: always
    max_steps: 120
    learning_rate: 8.0e-4
    # Without it the reasoning decays in some seeds, since a mode whose replies are all right has no gradient to hold it.
    beta: 0.5
  scored: &scored
    dataset_name: $test
    backend: transformers
    max_new_tokens: 40
    batch_size: 200
    models: [start, trained, sampled]

data:
  train: {<<: *stories, count: 6000, order_pairs: 0, with_reasoning: true}
  test: {<<: *stories, count: 600, split: test}
  # In half of these beliefs nobody asked about leaves, so only the story tells whether thinking is needed.
  train_halved: {<<: *stories, count: 6000, order_pairs: 0, with_reasoning: true, nobody_left: 0.5}
  test_halved: {<<: *stories, count: 600, order_pairs: 0, split: test, nobody_left: 0.5}

models:
  blank: {command: init, dataset_name: $train, no_reply_marker: true}
  start: {command: train sft, config: testbed/start, model_name_or_path: $blank, dataset_name: $train}
  trained: {<<: *arm, mode_choice: trained, token_price: 0.03}
  sampled: *arm
  blank_halved: {command: init, dataset_name: $train_halved, no_reply_marker: true}
  start_halved: {command: train sft, config: testbed/start, model_name_or_path: $blank_halved, dataset_name: $train_halved}
  reader:
    <<: *arm
    model_name_or_path: $start_halved
    dataset_name: $train_halved
    mode_choice: trained
    token_price: 0.03
    max_steps: 300
    prompts_per_step: 16
    num_generations: 6
    per_device_train_batch_size: 96
    learning_rate: 1.0e-3

evaluations:
  test: *scored
  intuitive: {<<: *scored, mode: intuitive, models: [trained]}
  deliberate: {<<: *scored, mode: deliberate, models: [trained]}
  halved: &halved {<<: *scored, dataset_name: $test_halved, models: [reader]}
  halved_intuitive: {<<: *halved, mode: intuitive}
  halved_deliberate: {<<: *halved, mode: deliberate}

report:
  baseline: [sampled-seed1-test]
