"""From a `--backbone` value to local files and their hash.

A backbone seen before is found from a small record, with no heavy import and no network.
"""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from fewsight.encoder.model_files import ModelFiles, is_local, local_files
from fewsight.encoder.provenance import CHECKPOINT, Provenance, read_provenance
from fewsight.errors import FewsightError, warn
from fewsight.images import Preprocessing
from fewsight.storage import atomic_write, cache_folder

DEFAULT_BACKBONE = "vit_small_patch14_reg4_dinov2.lvd142m"


@dataclass(frozen=True)
class Backbone:
    name: str  # safe to share: a timm or hub name, or the base name of a local file or folder
    weights: Path
    sha256: str  # of everything that decides the outputs
    files: ModelFiles
    is_local: bool  # given as a path, not by a hub's name

    @cached_property
    def provenance(self) -> Provenance:
        """A hub's models have seen outside data. Of local files, only a run says what it has seen."""
        if not self.is_local:
            return Provenance(pretraining="outside data")
        run = read_provenance(self.weights)
        if run and self.weights.with_name(CHECKPOINT).exists():
            warn(f"The run {self.name} has not finished, so these are only its best weights so far.")
        return run or Provenance()

    def preprocessing(self, transform: Any = None) -> Preprocessing:
        """At the size that it was trained at and, unless another is given, with the same transform."""
        return Preprocessing(self.provenance.size, transform or self.provenance.transform)


class _Record(NamedTuple):
    source: Path | str  # an absolute path, or a timm or hub name
    backbone: Backbone
    stamps: list[list[int]]


def find_backbone(name: str | os.PathLike[str] = DEFAULT_BACKBONE, sha256: str | None = None) -> Backbone:
    """Find a backbone, downloading it if need be.

    sha256: insist on this hash. A local backbone used before on this machine is then found by its base name.
    """
    source = _source(name)
    if sha256 is None:
        return _find(source)

    shared_name = os.fspath(name) if isinstance(source, Path) else source
    records = filter(None, map(_read_record, sorted(cache_folder("backbones").glob("*.json"))))
    earlier = [r.source for r in records if (r.backbone.name, r.backbone.sha256) == (shared_name, sha256)]
    problems = []
    for candidate in dict.fromkeys([*earlier, source]):
        try:
            found = _find(candidate)
        except FewsightError as error:
            problems.append(str(error))
            continue
        if found.sha256 == sha256:
            return found
        problems.append(f"{candidate} has different weights or settings (hash {found.sha256[:12]}).")
    raise FewsightError(
        f"This needs the backbone it was made with, '{shared_name}' (hash {sha256[:12]}). {problems[0]} "
        "Pass the original with --backbone FILE."
    )


def _source(name: str | os.PathLike[str]) -> Path | str:
    if not os.fspath(name):
        raise FewsightError("The backbone's name is empty.")
    if is_local(name):
        # Not resolve(): a link into a content-addressed cache would lose its name and its neighbours.
        return Path(os.path.abspath(os.path.expanduser(name)))  # noqa: PTH100, PTH111
    return os.fspath(name).removeprefix("hf-hub:").removeprefix("hf_hub:").removeprefix("timm/")


def _find(source: Path | str) -> Backbone:
    key = hashlib.sha256(os.fsencode(source)).hexdigest()[:32]
    record_path = cache_folder("backbones") / f"{key}.json"
    record = _read_record(record_path)
    if record and _is_current(record):
        return record.backbone
    try:
        record = _examine(source)
    except OSError as error:
        raise FewsightError(f"Cannot read the backbone {source}: {error}") from error
    _write_record(record_path, record)
    return record.backbone


def _examine(source: Path | str) -> _Record:
    if isinstance(source, Path):
        name, files = source.name, local_files(source)
    else:
        from fewsight.encoder.hub import hub_files

        files = hub_files(source)
        name = files.timm_name or source
    stamps = _stamps(files)  # before hashing, so that a change meanwhile voids the record
    return _Record(
        source, Backbone(name, files.weights, _identify(files), files, isinstance(source, Path)), stamps
    )


def _identify(files: ModelFiles) -> str:
    """The weights file's own hash where it says everything, so that a copy can stand in for a name."""
    parts = [_file_sha256(path) for path in (files.weights, files.head) if path]
    if stated_by := files.timm_name or files.config:
        from fewsight.encoder.architecture import settings_beyond_weights, stated_architecture

        parts += settings_beyond_weights(stated_architecture(stated_by, files.preprocessor))
    return parts[0] if len(parts) == 1 else hashlib.sha256("\n".join(parts).encode()).hexdigest()


def _file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamps(files: ModelFiles) -> list[list[int]]:
    return [[stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns] for stat in map(Path.stat, files.paths)]


def _is_current(record: _Record) -> bool:
    try:
        # A config or a trained head may have appeared beside local weights.
        files = local_files(record.source) if isinstance(record.source, Path) else record.backbone.files
        return files == record.backbone.files and _stamps(files) == record.stamps
    except (OSError, FewsightError):
        return False


def _write_record(path: Path, record: _Record) -> None:
    fields = {"source": record.source, "stamps": record.stamps, **asdict(record.backbone)}
    # The record only saves time, so a full or read-only cache does not stop the job.
    with suppress(OSError), atomic_write(path, durable=False) as partial:
        partial.write_text(json.dumps(fields, default=str), encoding="utf-8")


def _read_record(path: Path) -> _Record | None:
    try:
        fields = json.loads(path.read_bytes())
        timm_name = fields["files"].pop("timm_name")
        paths = {role: Path(value) for role, value in fields["files"].items() if value}
        files = ModelFiles(**paths, timm_name=timm_name)
        source = Path(fields["source"]) if Path(fields["source"]).is_absolute() else fields["source"]
        return _Record(
            source,
            Backbone(fields["name"], files.weights, fields["sha256"], files, fields["is_local"]),
            fields["stamps"],
        )
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
