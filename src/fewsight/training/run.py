"""A run's folder: its settings, metrics, best weights, and what is needed to resume it."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from fewsight import __version__
from fewsight.encoder.model_files import CONFIG, WEIGHTS
from fewsight.encoder.provenance import CHECKPOINT, HEAD_PREFIX, RUN_FORMAT, Provenance
from fewsight.encoder.vit import Network
from fewsight.errors import FewsightError
from fewsight.storage import atomic_write
from fewsight.training.metrics import Metrics
from fewsight.training.process_group import ProcessGroup

SETTINGS, METRICS, LOCK = "settings.json", "metrics.json", ".lock"
SECONDS_BETWEEN_CHECKPOINTS = 60


class Run:
    """Reads and writes a run's folder, on the main process only."""

    def __init__(self, folder: Path, group: ProcessGroup) -> None:
        self.folder, self._group = folder, group
        self._last_checkpoint = time.monotonic()

    def finished_metrics(self) -> Metrics | None:
        """Return the run's metrics if it has already ended."""

        def read() -> Metrics | None:
            if (metrics := read_metrics(self.folder)) is None:
                return None
            if not (self.folder / WEIGHTS[0]).exists():
                raise FewsightError(f"{self.folder} has lost its {WEIGHTS[0]}. Train again in a new folder.")
            return metrics if metrics.finished else None

        return self._group.run_on_main(read)

    def has_checkpoint(self) -> bool:
        return self._group.run_on_main((self.folder / CHECKPOINT).exists)

    def resume(self, state: Mapping[str, Tensor], optimiser: torch.optim.Optimizer) -> Metrics | None:
        """Put the last checkpoint, if there is one, into these tensors and this optimiser."""
        saved = self._group.run_on_main(self._read_checkpoint)
        if saved is None:
            return None
        tensors, metrics = saved
        self._group.say(f"Resuming {self.folder} after step {metrics.step}.")
        for name, tensor in state.items():
            tensor.data.copy_(tensors.pop(f"model/{name}"))
        moments: dict[int, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            index, name = key.removeprefix("optimiser/").split("/")
            moments.setdefault(int(index), {})[name] = tensor
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        return metrics

    @property
    def checkpoint_is_due(self) -> bool:
        return time.monotonic() - self._last_checkpoint > SECONDS_BETWEEN_CHECKPOINTS

    def checkpoint(
        self, state: Mapping[str, Tensor], optimiser: torch.optim.Optimizer, metrics: Metrics
    ) -> None:
        tensors = {f"model/{name}": tensor for name, tensor in state.items()}
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": tensor for name, tensor in moments.items()}
        # The metrics grow with every step, so they go in a tensor: a safetensors header ends at 100 MB.
        as_json = metrics.as_json().encode()
        tensors["metrics"] = torch.frombuffer(bytearray(as_json), dtype=torch.uint8)
        self._write_tensors(CHECKPOINT, tensors)
        self._write(METRICS, as_json)
        self._last_checkpoint = time.monotonic()

    def save_weights(
        self, network: Network, head: Mapping[str, nn.Parameter], provenance: Provenance
    ) -> None:
        """Make these the run's weights, in timm's format, so that the folder is a backbone."""
        config = {
            "architecture": network.architecture.model,
            "model_args": network.architecture.arguments,
            "pretrained_cfg": {"mean": network.mean, "std": network.std},
        }
        self._write(CONFIG, json.dumps(config, indent=2).encode())
        tensors = network.vit.state_dict() | {HEAD_PREFIX + name: value for name, value in head.items()}
        self._write_tensors(WEIGHTS[0], tensors, provenance.as_metadata())

    def finish(self, metrics: Metrics) -> None:
        metrics.finished = True
        self._write(METRICS, metrics.as_json().encode())
        if self._group.is_main:
            (self.folder / CHECKPOINT).unlink(missing_ok=True)

    def _read_checkpoint(self) -> tuple[dict[str, Tensor], Metrics] | None:
        path = self.folder / CHECKPOINT
        if not path.exists():
            return None
        try:
            with safe_open(path, "pt") as file:
                tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118 (no mapping)
                header = file.metadata() or {}  # where fewsight 0.1 put the metrics
            as_json = header.get("metrics") or tensors.pop("metrics").numpy().tobytes()
            return tensors, Metrics(**json.loads(as_json))
        except (SafetensorError, ValueError, KeyError, TypeError) as error:
            raise FewsightError(f"{path} is damaged ({error}). Delete it to train from the start.") from error

    def _write_tensors(
        self, name: str, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
    ) -> None:
        if self._group.is_main:
            self._write(
                name, save({key: t.detach().cpu().contiguous() for key, t in tensors.items()}, metadata)
            )

    def _write(self, name: str, contents: bytes) -> None:
        if self._group.is_main:
            with atomic_write(self.folder / name) as partial:
                partial.write_bytes(contents)


@contextmanager
def open_run(
    folder: Path, settings: Mapping[str, Any], group: ProcessGroup, recipe_name: str | None = None
) -> Iterator[Run]:
    """Start a run, or take up one that has the same settings. Nothing else in a folder is ever replaced."""
    run = Run(folder, group)
    wanted = json.loads(json.dumps({**settings, "precision": group.hardware.precision}))

    def claim() -> None:
        path = folder / SETTINGS
        if not path.exists() and folder.exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
            raise FewsightError(f"{folder} exists and is not a training run. Choose a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            held.enter_context(FileLock(folder / LOCK, timeout=0))
        except Timeout:
            raise FewsightError(f"Another process is training in {folder}.") from None
        if path.exists():
            _check_same(folder, read_run_settings(folder), wanted)
        else:
            made_with = {"fewsight": __version__, "torch": torch.__version__, "device": group.hardware.device}
            made_with |= {"recipe": recipe_name} if recipe_name else {}
            contents = {"format_version": RUN_FORMAT, **wanted, "made_with": made_with}
            run._write(SETTINGS, json.dumps(contents, indent=2).encode())
        for leftover in folder.glob(".*.partial"):  # from a kill
            leftover.unlink()

    with ExitStack() as held:
        group.run_on_main(claim)
        yield run


def _check_same(folder: Path, found: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    if found.get("format_version") != RUN_FORMAT:
        raise FewsightError(
            f"{folder} is not a run in format {RUN_FORMAT}, the one that this fewsight reads."
        )
    for name, value in wanted.items():
        if found.get(name) != value:
            detail = "" if isinstance(value, list) and len(value) > 5 else f": {found.get(name)}, not {value}"
            raise FewsightError(
                f"{folder} holds a run with other settings ({name}{detail}). "
                "Repeat its command to resume it, or choose a new folder."
            )


def read_run_settings(folder: Path) -> dict[str, Any]:
    """Read a run's settings. Those that fewsight 0.1 lacked get the values that it trained with."""
    settings = _read_json(folder / SETTINGS)
    settings.setdefault("vanilla_floor", False)
    if settings.get("method") == "imaformer":
        settings["options"] = {"pool": "none", **settings.get("options", {})}
    return settings


def read_metrics(folder: Path) -> Metrics | None:
    path = folder / METRICS
    try:
        return Metrics(**_read_json(path)) if path.exists() else None
    except TypeError as error:
        raise FewsightError(f"{path} is damaged ({error}).") from error


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise FewsightError(f"{path} is damaged ({error}).") from error


def is_run(folder: Path) -> bool:
    """Tell whether a run has been started in this folder."""
    return (folder / SETTINGS).exists()
