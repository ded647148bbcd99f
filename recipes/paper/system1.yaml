# RL with System 1: answer at once, paid for accuracy alone. For 8 GPUs of 80 GB under ZeRO-3.
# Data: timehc data prepare --output_dir data/paper
base: paper/timehc
output_dir: outputs/system1
paradigm: system1
