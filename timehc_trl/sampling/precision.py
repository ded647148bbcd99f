"""Which precision a device computes fastest in."""

import torch


def has_native_bf16(device_type: str) -> bool:
    """Emulated bf16 does not count: on a CPU it is several times slower than fp32."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities() if device_type == "cpu" else {}
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def cpu_dtype() -> torch.dtype:
    return torch.bfloat16 if has_native_bf16("cpu") else torch.float32
