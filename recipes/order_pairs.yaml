# Not in the paper: generated pairs of stories in which only the order of events decides the answer.
# Data: timehc data generate --output_file data/order_pairs.jsonl --count 7560 --max_depth 2 --order_pairs 1
base: paper/timehc
dataset_name: data/order_pairs.jsonl
output_dir: outputs/order_pairs
train_on_test_sets: false
temporal_mode: disagree
validation_share: 0.05
