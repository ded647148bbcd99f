# ZeRO-3 with the optimizer in host memory, which needs about 16 bytes a parameter.
compute_environment: LOCAL_MACHINE
distributed_type: DEEPSPEED
num_machines: 1
num_processes: 8
deepspeed_config:
  zero_stage: 3
  offload_optimizer_device: cpu
  offload_param_device: none
  gradient_clipping: auto
  zero3_init_flag: true
  zero3_save_16bit_model: true
