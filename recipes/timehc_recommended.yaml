# Not in the paper: the options that won on the test bed (docs/results.md), at the paper's size. Never run on a GPU.
# Data: timehc data prepare --output_dir data/paper
base: paper/timehc
output_dir: outputs/timehc_recommended
train_on_test_sets: false
temporal_mode: disagree
mode_choice: trained
# A thought of 500 tokens must add 3 points of accuracy to be worth its price.
token_price: 2.0e-4
