# One GPU. In all these configs the trainer picks the precision: bf16 wherever the card has it.
compute_environment: LOCAL_MACHINE
distributed_type: 'NO'
num_machines: 1
num_processes: 1
