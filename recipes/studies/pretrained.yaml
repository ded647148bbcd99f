# Do our options carry over to a pretrained model, and to words that it was never trained on? SmolLM2-135M, for a CPU
# with bf16. docs/results.md has what came out.
output_dir: outputs/pretrained
seeds: [1]

shared:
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
  training: &training
    system_prompt: ""
    use_cpu: true
    bf16: true
    gradient_checkpointing: false
    lr_scheduler_type: linear
    eval_strategy: "no"
    save_strategy: "no"
  arm: &arm
    <<: *training
    command: train grpo
    model_name_or_path: $start
    dataset_name: $stories
    paradigm: timehc
    max_steps: 6
    prompts_per_step: 4
    per_device_train_batch_size: 16
    max_completion_length: 210
    learning_rate: 1.0e-5
    beta: 0.0
    logging_steps: 1
  scored: &scored
    backend: transformers
    dtype: bfloat16
    max_new_tokens: 210
    models: [start, paper, recommended]
    batch_size: 50

data:
  lessons: {<<: *stories, count: 800, order_pairs: 0, with_reasoning: true}
  more_lessons: {<<: *stories, count: 96, order_pairs: 0, with_reasoning: true, seed: 2}
  stories: {<<: *stories, count: 400, order_pairs: 0, seed: 1}
  # Only the test split has the held-back words, so validation takes other stories from it.
  validation: {<<: *stories, count: 100, split: test, order_pairs: 1, seed: 1}
  held_back: {<<: *stories, count: 200, split: test, order_pairs: 1}
  benchmarks: {command: data prepare, sources: "tomi,hitom"}

models:
  unspaced: &sft
    <<: *training
    command: train sft
    model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
    dataset_name: $lessons
    paradigm: hc
    mode_mix: [intuitive=20, surface=10, deliberate=70]
    max_steps: 100
    per_device_train_batch_size: 4
    gradient_accumulation_steps: 2
    train_sampling_strategy: batch_rebalance
    dataset_kwargs: {skip_prepare_dataset: true}
    learning_rate: 3.0e-4
    warmup_steps: 8
    logging_steps: 10
  start:
    <<: *sft
    model_name_or_path: $unspaced
    dataset_name: $more_lessons
    spaced_answers: true
    mode_mix: [intuitive=40, surface=20, deliberate=40]
    max_steps: 12
    learning_rate: 1.0e-4
    warmup_steps: 1
  paper: {<<: *arm, twins: when_needed}
  recommended: {<<: *arm, temporal_mode: disagree, mode_choice: trained, token_price: 0.005}

evaluations:
  validation: {<<: *scored, dataset_name: $validation, models: [unspaced, start]}
  thinking: {<<: *scored, dataset_name: $validation, models: [start], mode: deliberate}
  held_back: {<<: *scored, dataset_name: $held_back}
  benchmarks:
    {<<: *scored, dataset_name: $benchmarks, models: [recommended], limit: 60, max_new_tokens: 320, batch_size: 30}
