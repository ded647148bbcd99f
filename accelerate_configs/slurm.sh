#!/bin/bash
# From the checkout, with its environment active:  sbatch accelerate_configs/slurm.sh [--any_field value ...]
#SBATCH --job-name=timehc
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=64
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@900
set -euo pipefail

# On SIGTERM the trainer ends its step and saves, for which torch would allow only 30 s.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=840
MAIN_HOST=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
export MAIN_HOST

# --requeue covers preemption and a failed node, but not the time limit. So 15 minutes before it, save and queue again.
save_and_requeue() {
  scancel --signal=TERM "$SLURM_JOB_ID"
  wait || true
  scontrol requeue "$SLURM_JOB_ID"
  exit
}
trap save_and_requeue USR1

# Single quotes, since each machine must read its own rank. In the background, or bash would hold the trap back.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" bash -c 'exec accelerate launch \
  --config_file accelerate_configs/multi_node.yaml \
  --num_machines "$SLURM_NNODES" --num_processes "$((SLURM_NNODES * SLURM_GPUS_ON_NODE))" \
  --machine_rank "$SLURM_NODEID" --main_process_ip "$MAIN_HOST" \
  recipes/timehc_grpo.py --config recipes/paper/timehc.yaml --resume_from_checkpoint true "$@"' launch "$@" &
wait $!
