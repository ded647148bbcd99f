"""What is installed: packages, NVIDIA's driver, a compiler, and the devices that they reach."""

import os
import platform
import shlex
import shutil
import subprocess
import sysconfig
from importlib import import_module
from importlib.metadata import PackageNotFoundError, requires, version
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from traceback import walk_tb
from typing import Any

from packaging.requirements import Requirement

from timehc_trl.check.results import Result, crashed, error_chain, judged

_SHOWN = ("torch", "transformers", "trl", "peft", "accelerate", "vllm", "deepspeed")
# The oldest driver for each major version of CUDA.
_DRIVERS = {12: 525, 13: 580}
# transformers imports these if they are there. Each is built for one release of torch, and none is needed here.
_BUILT_FOR_TORCH = ("torchvision", "torchaudio", "torchcodec", "torchao", "xformers", "flash_attn")
_REINSTALL = "Install into a fresh virtual environment, with `pip install -c constraints.txt .`"


def check_versions() -> Result:
    """Against this package's own requirements. An extra counts if it is installed."""
    found, wrong = {"python": platform.python_version(), "timehc-trl": version("timehc-trl")}, []
    for requirement in map(Requirement, requires("timehc-trl") or ()):
        if requirement.marker and requirement.name not in _SHOWN:
            continue
        try:
            found[requirement.name] = installed = version(requirement.name)
        except PackageNotFoundError:
            wrong += [] if requirement.marker else [f"{requirement.name} is missing"]
            continue
        if not requirement.specifier.contains(installed, prereleases=True):
            wrong.append(f"{requirement.name} is {installed}, not {requirement.specifier}")
    detail = "; ".join(wrong) or ", ".join(f"{name} {found[name]}" for name in _SHOWN if name in found)
    return judged("versions", not wrong, detail, _REINSTALL, **found)


def failed_import(error: Exception) -> Result:
    """Installing torch into a preloaded image, such as Colab's, strands the packages that were built for its own."""
    frames = (frame for link in error_chain(error) for frame, _ in walk_tb(link.__traceback__))
    packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames}
    for package in packages.intersection(_BUILT_FOR_TORCH):
        remedy = f"{package} was built for another torch. Run `pip uninstall {package}`, or use a fresh environment."
        return crashed("imports", error, remedy)
    return crashed("imports", error, _REINSTALL)


def check_driver() -> Result:
    import torch

    if not shutil.which("nvidia-smi"):
        return Result("driver", "skip", "there is no NVIDIA driver")
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    said = subprocess.run(query, capture_output=True, text=True, timeout=60, check=False)
    if said.returncode:
        cause = " ".join((said.stdout + said.stderr).split())[:200]
        return Result("driver", "fail", f"nvidia-smi fails: {cause}", "Reinstall the driver, or restart the machine.")
    driver, cuda = said.stdout.split()[0], torch.version.cuda
    if not cuda:
        remedy = "Install a CUDA build of torch, from pytorch.org."
        return Result("driver", "fail", f"driver {driver}, but this torch is built without CUDA", remedy)
    oldest = _DRIVERS.get(int(cuda.split(".")[0]), 0)
    # A data-centre image may pair an older driver with NVIDIA's forward-compatibility package.
    works = int(driver.split(".")[0]) >= oldest or torch.cuda.is_available()
    remedy = f"Update the driver to {oldest} or later, or install torch and vLLM built for an older CUDA."
    return judged("driver", works, f"driver {driver}, CUDA {cuda}", remedy, driver=driver, cuda=cuda)


def check_compiler() -> Result:
    """Triton, which runs TRL's fused head and much of vLLM, builds a Python extension on first use."""
    import torch

    if not torch.cuda.is_available():
        return Result("compiler", "skip", "only a GPU's kernels need one")
    if not find_spec("triton"):
        return Result("compiler", "skip", "only Triton needs one, and it is not installed")
    remedy = "Install a C compiler and Python's headers, as with `apt install gcc python3-dev`, or set CC."
    compiler = shlex.split(os.environ.get("CC", "")) or [shutil.which("gcc") or "clang"]
    if not shutil.which(compiler[0]):
        return Result("compiler", "fail", "there is no C compiler", remedy)
    with TemporaryDirectory() as scratch:
        command = [*compiler, "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "-o", "trial.so", "-xc", "-"]
        source = "#include <Python.h>\n"
        said = subprocess.run(command, input=source, cwd=scratch, capture_output=True, text=True, check=False)
    cause = " ".join(said.stderr.split())[:200] if said.returncode else "builds against Python's headers"
    return judged("compiler", not said.returncode, f"{compiler[0]}: {cause}", remedy)


def vllm_runs_here() -> bool:
    return bool(find_spec("vllm")) and not import_module("vllm.platforms").current_platform.is_unspecified()


def check_devices(args: Any) -> Result:
    """That each process computes in the run's precision and reaches the others, and that the sampler can run."""
    import torch
    from accelerate.utils import reduce

    from timehc_trl.sampling.precision import has_native_bf16
    from timehc_trl.training.grpo.vllm_engine import require_vllm
    from timehc_trl.training.run_config import launched_engine

    device, processes = args.device, args.world_size
    dtype = torch.bfloat16 if args.bf16 else torch.float16 if args.fp16 else torch.float32
    ones = torch.ones(8, 8, dtype=dtype, device=device)
    total = reduce((ones @ ones).float().mean(), "sum").item()
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    detail = f"{processes} × {name}, in {str(dtype).removeprefix('torch.')}"
    if processes > 1:
        detail += f", under {launched_engine(args)}"
    if total != 8 * processes:
        remedy = "Check the links between the GPUs, with NCCL_DEBUG=INFO."
        return Result(
            "devices", "fail", f"{detail}: a sum over the processes is {total:g}, not {8 * processes}", remedy
        )
    if device.type == "cuda" and args.bf16 and not has_native_bf16("cuda"):
        return Result("devices", "fail", f"{name} has no bf16", "Use --bf16 false --fp16 true, as free_16gb does.")
    if getattr(args, "use_vllm", False):
        require_vllm(args)
        if not vllm_runs_here():
            return Result(
                "devices", "fail", f"{detail}, but vLLM finds no device that it runs on", "Pass --use_vllm false."
            )
    return Result("devices", "pass", detail, figures={"device": name, "processes": processes})
