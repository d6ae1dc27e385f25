"""What a training run's weights say about themselves, in their safetensors metadata."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from safetensors import SafetensorError, safe_open

from fewsight.errors import FewsightError

RUN_FORMAT = 1
METADATA_KEY = "fewsight"
CHECKPOINT = "checkpoint.safetensors"  # beside the weights until the run has ended
HEAD_PREFIX = "fewsight_head."  # on the names of the method's own tensors


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """How a backbone was trained. The defaults describe weights that come from elsewhere."""

    size: int = 224
    transform: Literal["whole", "crop"] = "whole"
    pretraining: str = "not stated"  # or "outside data", or "training classes"
    classes: list[str] = field(default_factory=list)  # seen by this run, or by those that it started from
    method: str | None = None  # that it was trained for, with these options
    options: dict[str, Any] = field(default_factory=dict)
    ready: bool = False  # for the method: False while these are only the weights that training began with
    # All but the last `tuned_blocks` blocks are still those of this backbone.
    base_name: str | None = None
    base_sha256: str | None = None
    tuned_blocks: int | None = None

    def as_metadata(self) -> dict[str, str]:
        # One key: safetensors writes several in any order, and equal weights should give equal files.
        return {METADATA_KEY: json.dumps({"format_version": RUN_FORMAT, **asdict(self)})}


def read_provenance(weights: Path) -> Provenance | None:
    if weights.suffix.lower() != ".safetensors":
        return None
    try:
        with safe_open(weights, "numpy") as file:
            text = (file.metadata() or {}).get(METADATA_KEY)
        if text is None:
            return None
        fields = json.loads(text)
        version = fields.pop("format_version")
        if version <= RUN_FORMAT:
            return Provenance(**fields)
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise FewsightError(f"{weights} is damaged ({error}).") from error
    raise FewsightError(f"{weights} is a run in format {version}, from a newer fewsight. Upgrade it.")
