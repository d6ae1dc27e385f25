"""OpenVINO, with its converter loaded on first use: that is two thirds of the time to import it.

This needs `openvino/__init__.py` to go on when `openvino.tools.ovc` cannot be imported, as 2026.5 does.
"""

import os
import sys
from importlib import import_module
from typing import Any

_CONVERTER = "openvino.tools.ovc"


def _on_first_use(name: str) -> Any:
    if name != "convert_model":
        raise AttributeError(f"module 'openvino' has no attribute '{name}'")
    return import_module(_CONVERTER).convert_model


# Its kernels obey oneDNN's limit on instructions, but its planning only its own, and a mismatch fails.
if _limit := os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA"):
    os.environ.setdefault("OV_CPU_MAX_ISA", _limit.upper())

_holds_back = "openvino" not in sys.modules
if _holds_back:
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]  # OpenVINO then goes on without it
try:
    import openvino as ov
finally:
    if _holds_back:
        del sys.modules[_CONVERTER]
vars(ov).setdefault("__getattr__", _on_first_use)
