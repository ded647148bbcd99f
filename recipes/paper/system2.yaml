# RL with System 2: always think first. For 8 GPUs of 80 GB under ZeRO-3.
# Data: timehc data prepare --output_dir data/paper
base: paper/timehc
output_dir: outputs/system2
paradigm: system2
