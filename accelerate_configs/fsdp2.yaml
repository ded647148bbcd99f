# PyTorch's own sharding, without DeepSpeed.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_machines: 1
num_processes: 8
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_state_dict_type: FULL_STATE_DICT
  # It would leave the reference model's weights empty on all ranks but the first.
  fsdp_cpu_ram_efficient_loading: false
  fsdp_offload_params: false
