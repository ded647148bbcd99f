# HC-RL: three modes, no temporal reward. For 8 GPUs of 80 GB under ZeRO-3.
# Data: timehc data prepare --output_dir data/paper
base: paper/timehc
output_dir: outputs/hc
paradigm: hc
