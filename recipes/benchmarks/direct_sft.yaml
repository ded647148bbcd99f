# The same lessons and steps as benchmarks/sft, with bare answers and no reasoning.
# Data: timehc data prepare --output_dir data/lessons --test_only tombench --with_reasoning --lessons 1000
base: benchmarks/sft
output_dir: outputs/benchmarks_direct_sft
paradigm: direct_sft
taught_modes: null
