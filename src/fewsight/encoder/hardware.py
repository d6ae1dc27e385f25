"""Choose the device and the precision, without importing torch on a machine that has no GPU."""

import ctypes
import importlib.util
import platform
import re
import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass

from fewsight.errors import FewsightError, check_name, warn

PRECISIONS = ("auto", "bfloat16", "float32", "int8")


@dataclass(frozen=True)
class Hardware:
    device: str  # as torch names it
    precision: str  # "bfloat16" or "float32"; or, for the encoder alone, "float16" or "int8"
    runtime: str  # "openvino" or "torch"

    def autocast(self, enabled: bool = True, encoding: bool = False) -> AbstractContextManager[object]:
        """Run torch's matrix products at this precision. float16 has the range for encoding alone."""
        import torch

        device = torch.device(self.device).type
        if self.precision == "float16":
            return torch.autocast(device, torch.float16, enabled=enabled and encoding)
        reduced = (
            _has_bfloat16(device, self.runtime) if self.precision == "int8" else self.precision == "bfloat16"
        )
        return torch.autocast(device, torch.bfloat16, enabled=enabled and reduced)


def choose_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    check_name("device", device.partition(":")[0], ("auto", "cpu", "cuda", "mps"))
    check_name("precision", precision, PRECISIONS)
    if device == "auto":
        device = _first_usable(_gpus()) if _has_gpu_driver() else "cpu"
    elif device != "cpu":
        if device not in (gpus := _gpus()):
            raise FewsightError(
                f"There is no device '{device}' here. Choose from: {', '.join(['cpu', *gpus])}."
            )
        if problem := _missing_kernels(device):
            raise FewsightError(f"{problem} Or choose the device 'cpu'.")

    runtime = "openvino" if device == "cpu" and importlib.util.find_spec("openvino") else "torch"
    if precision == "int8" and runtime != "openvino":
        raise FewsightError("int8 runs only on a CPU, through OpenVINO. Use bfloat16 or float32.")
    if precision in ("auto", "bfloat16"):
        supported = _has_bfloat16(device, runtime)
        if precision == "bfloat16" and not supported:
            raise FewsightError(f"The device '{device}' has no bfloat16 arithmetic. Use float32.")
        precision = "bfloat16" if supported else "float32"
    return Hardware(device, precision, runtime)


def _has_gpu_driver() -> bool:
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)


def _gpus() -> list[str]:
    import torch

    if torch.cuda.is_available():
        return ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    return ["mps"] if torch.backends.mps.is_available() else []


def _first_usable(gpus: list[str]) -> str:
    usable = next((gpu for gpu in gpus if not _missing_kernels(gpu)), "cpu")
    if gpus and usable == "cpu":
        warn(f"{_missing_kernels(gpus[0])} Until then, the CPU is used.")
    return usable


def _missing_kernels(device: str) -> str | None:
    """Say why this build of torch cannot run on a card that it lists as available, if it cannot."""
    import torch

    if not (device.startswith("cuda") and torch.cuda.is_available()):
        return None
    built_for = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))  # none on ROCm
    if not built_for:
        return None
    card = torch.cuda.get_device_capability(device)
    for kind, major, minor in built_for:
        # Machine code runs on later cards of its generation, and PTX ("compute") on all later cards.
        if (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0]):
            return None
    return (
        f"This build of torch has no kernels for the {torch.cuda.get_device_name(device)} "
        f"(compute capability {card[0]}.{card[1]}). Install one that has, from pytorch.org."
    )


def _has_bfloat16(device: str, runtime: str) -> bool:
    if runtime == "openvino":
        from fewsight.encoder.compiled import cpu_has_bfloat16

        return cpu_has_bfloat16()
    import torch

    # Not is_bf16_supported(), which asks the current device.
    return device.startswith("cuda") and (
        bool(torch.version.hip) or torch.cuda.get_device_capability(device)[0] >= 8
    )
