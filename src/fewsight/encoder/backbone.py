"""From a `--backbone` value to local files and their hash.

A backbone seen before is found from a small record, with no heavy import and no network.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from fewsight.encoder.child_process import in_child_process
from fewsight.encoder.model_files import ModelFiles, is_local, local_files
from fewsight.encoder.provenance import CHECKPOINT, Provenance, read_provenance
from fewsight.errors import FewsightError, warn
from fewsight.images import Preprocessing
from fewsight.storage import cache_folder, cache_root
from fewsight.storage.cache_entries import read_entry, write_entry
from fewsight.storage.stamps import file_stamp

DEFAULT_BACKBONE = "vit_small_patch14_reg4_dinov2.lvd142m"
# Each record is kept twice, as nothing else tells a saved classifier where a local backbone lies.
RECORD_SECTIONS = ("backbones", "backbones-spare")


@dataclass(frozen=True)
class Backbone:
    name: str  # safe to share: a timm or hub name, or the base name of a local file or folder
    weights: Path
    sha256: str  # of everything that decides the outputs
    files: ModelFiles
    is_local: bool  # given as a path, not by a hub's name
    flaw: str | None = None  # why its features are poor, so that it serves only what was saved with it

    @property
    def location(self) -> str | Path:
        """Give what `find_backbone` finds this backbone by."""
        if not self.is_local:
            return self.name
        return self.weights.parent if self.weights.parent.name == self.name else self.weights

    @cached_property
    def provenance(self) -> Provenance:
        """Give what it was trained on: outside data for a hub's model, or what a local run records."""
        if not self.is_local:
            return Provenance(pretraining="outside data")
        run = read_provenance(self.weights)
        if run and self.weights.with_name(CHECKPOINT).exists():
            warn(f"The run {self.name} has not finished, so these are only its best weights so far.")
        return run or Provenance()

    def preprocessing(self, transform: Any = None) -> Preprocessing:
        """Give the preprocessing that it was trained with, using another transform if one is given."""
        return Preprocessing(self.provenance.size, transform or self.provenance.transform)


class _Record(NamedTuple):
    source: Path | str  # an absolute path, or a timm or hub name
    backbone: Backbone
    stamps: list[list[int]]


def find_backbone(
    name: str | os.PathLike[str] = DEFAULT_BACKBONE, sha256: str | None = None, *, allow_flawed: bool = False
) -> Backbone:
    """Find a backbone, downloading it if need be.

    sha256: insist on this hash. A local backbone used before on this machine is then found by its base name.
    allow_flawed: accept a backbone that has a `flaw`, for work that was saved with it. A hash implies this.
    """
    source = _source(name)
    if sha256 is None:
        found = _find(source, allow_flawed)
        if found.flaw and not allow_flawed:
            raise FewsightError(found.flaw)
        return found

    shared_name = os.fspath(name) if isinstance(source, Path) else source
    problems = []
    for candidate in dict.fromkeys([*_earlier_sources(shared_name, sha256), source]):
        try:
            found = _find(candidate, allow_flawed=True)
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


def _earlier_sources(name: str, sha256: str) -> Iterator[Path | str]:
    """Yield where this backbone has been found. The caller checks each, so the records need no checksum."""
    folders = {
        folder for section in RECORD_SECTIONS for folder in (cache_folder(section), cache_root() / section)
    }
    paths: list[Path] = []
    for folder in folders:
        with suppress(OSError):  # a home that cannot even be listed
            paths += folder.glob("*.json")
    for path in sorted(paths):
        with suppress(OSError, ValueError, LookupError, TypeError):
            fields, _ = json.JSONDecoder().raw_decode(path.read_text("ascii", errors="replace"))
            if (fields["name"], fields["sha256"]) == (name, sha256):
                yield _recorded_source(fields)


def _recorded_source(fields: dict[str, Any]) -> Path | str:
    return Path(fields["source"]) if fields["is_local"] else fields["source"]


def _source(name: str | os.PathLike[str]) -> Path | str:
    if not os.fspath(name):
        raise FewsightError("The backbone's name is empty.")
    if is_local(name):
        # Not resolve(): a link into a content-addressed cache would lose its name and its neighbours.
        return Path(os.path.abspath(os.path.expanduser(name)))  # noqa: PTH100, PTH111
    return os.fspath(name).removeprefix("hf-hub:").removeprefix("hf_hub:").removeprefix("timm/")


def has_been_found(name: str | os.PathLike[str]) -> bool:
    """Tell whether this backbone has been used on this machine, without importing the hub's client."""
    return any(path.exists() for path in _record_paths(_source(name)))


def _record_paths(source: Path | str) -> list[Path]:
    key = hashlib.sha256(os.fsencode(source)).hexdigest()[:32]
    return [cache_folder(section) / f"{key}.json" for section in RECORD_SECTIONS]


def _find(source: Path | str, allow_flawed: bool) -> Backbone:
    paths = _record_paths(source)
    record, spare = map(_read_record, paths)
    if record and record == spare and _is_current(record):
        return record.backbone
    try:
        record = in_child_process(lambda: _examine(source, allow_flawed))  # it imports torch
    except OSError as error:
        raise FewsightError(f"Cannot read the backbone {source}: {error}") from error
    for path in paths:
        _write_record(path, record)
    return record.backbone


def _examine(source: Path | str, allow_flawed: bool) -> _Record:
    if isinstance(source, Path):
        name, files = source.name, local_files(source)
    else:
        from fewsight.encoder.hub import hub_files

        files = hub_files(source, allow_flawed)
        name = files.timm_name or source
    stamps = _stamps(files)  # before hashing, so that a change meanwhile voids the record
    backbone = Backbone(name, files.weights, _identify(files), files, isinstance(source, Path), _flaw(files))
    return _Record(source, backbone, stamps)


def _flaw(files: ModelFiles) -> str | None:
    """Say why a backbone's features are poor. A training run is saved work, so it is never refused."""
    from fewsight.encoder.architecture import implied_architecture, norm_flaw, stated_flaw
    from fewsight.encoder.checkpoints import read_checkpoint

    if stated_by := files.timm_name or files.config:
        flaw = stated_flaw(stated_by)
        return None if flaw and read_provenance(files.weights) else flaw
    with suppress(FewsightError):  # loading reports a file that cannot be used at all
        return norm_flaw(implied_architecture(read_checkpoint(files.weights, files.head).state))
    return None


def _identify(files: ModelFiles) -> str:
    """Hash a backbone. Where the weights file says everything, its hash is used, so a copy is equal."""
    parts = [_file_sha256(path) for path in (files.weights, files.head) if path]
    if stated_by := files.timm_name or files.config:
        from fewsight.encoder.architecture import settings_beyond_weights, stated_architecture

        parts += settings_beyond_weights(stated_architecture(stated_by, files.preprocessor))
    return parts[0] if len(parts) == 1 else hashlib.sha256("\n".join(parts).encode()).hexdigest()


def _file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamps(files: ModelFiles) -> list[list[int]]:
    return [list(stamp.across_runs) if stamp else [] for stamp in map(file_stamp, files.paths)]


def _is_current(record: _Record) -> bool:
    try:
        # A config or a trained head may have appeared beside local weights.
        files = local_files(record.source) if isinstance(record.source, Path) else record.backbone.files
        return files == record.backbone.files and _stamps(files) == record.stamps
    except (OSError, FewsightError):
        return False


def _write_record(path: Path, record: _Record) -> None:
    fields = {"source": record.source, "stamps": record.stamps, **asdict(record.backbone)}
    write_entry(path, json.dumps(fields, default=str).encode())


def _read_record(path: Path) -> _Record | None:
    try:
        fields = json.loads(bytes(read_entry(path) or b""))
        timm_name = fields["files"].pop("timm_name")
        paths = {role: Path(value) for role, value in fields["files"].items() if value}
        files = ModelFiles(**paths, timm_name=timm_name)
        return _Record(
            _recorded_source(fields),
            Backbone(
                fields["name"], files.weights, fields["sha256"], files, fields["is_local"], fields["flaw"]
            ),
            fields["stamps"],
        )
    except (ValueError, LookupError, TypeError):  # missing, damaged, or from another version
        return None
