"""Choose the device and the precision, without importing torch on a machine that has no GPU."""

import ctypes
import importlib.util
import platform
import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass

from fewsight.errors import FewsightError, check_name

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
        device = next(iter(_gpus()), "cpu") if _has_gpu_driver() else "cpu"
    elif device != "cpu" and device not in (gpus := _gpus()):
        raise FewsightError(f"There is no device '{device}' here. Choose from: {', '.join(['cpu', *gpus])}.")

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


def _has_bfloat16(device: str, runtime: str) -> bool:
    if runtime == "openvino":
        from fewsight.encoder.compiled import cpu_has_bfloat16

        return cpu_has_bfloat16()
    import torch

    return device.startswith("cuda") and torch.cuda.is_bf16_supported(including_emulation=False)
