"""A backbone's files from the Hugging Face hub: the local cache first, then one checked download."""

import hashlib
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fewsight.encoder.model_files import (
    CONFIG,
    PREPROCESSOR,
    TOKENIZER,
    TOKENIZER_CONFIG,
    WEIGHTS,
    ModelFiles,
    read_settings,
)
from fewsight.errors import FewsightError
from fewsight.progress import say

SECONDS_TO_ANSWER = 10


class BackboneUnavailable(FewsightError):
    """A backbone's files are not on this machine, and could not be downloaded."""


class Pin(NamedTuple):
    revision: str
    sizes: dict[str, int]  # of each file that is needed, in bytes
    licence: str = "Apache-2.0"


# A saved classifier needs the very weights that it was made with, so the presets' do not follow a branch.
PINS = {
    "timm/vit_small_patch14_reg4_dinov2.lvd142m": Pin(
        "c04b5193082a8d5b0c4856c7937384a48136c5de", {WEIGHTS[0]: 88_245_200}
    ),
    "timm/vit_base_patch14_reg4_dinov2.lvd142m": Pin(
        "3b06466a5548c52b8b98822e1390987695fcbf82", {WEIGHTS[0]: 346_344_168}
    ),
    "google/siglip2-base-patch16-224": Pin(
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        {
            WEIGHTS[0]: 1_500_800_904,
            CONFIG: 253,
            PREPROCESSOR: 394,
            TOKENIZER: 34_363_039,
            TOKENIZER_CONFIG: 47_164,
        },
    ),
}


def download_size(name: str) -> int:
    """Count the bytes still to be downloaded for a backbone, without asking the hub. Unpinned ones give 0."""
    if not (pin := PINS.get(repository := repository_of(name))):
        return 0
    snapshot = _hub_cache() / f"models--{repository.replace('/', '--')}" / "snapshots" / pin.revision
    return sum(size for filename, size in pin.sizes.items() if not (snapshot / filename).is_file())


def repository_of(name: str) -> str:
    return name if "/" in name else f"timm/{name}"


def _hub_cache() -> Path:
    """Find the hub's cache by its documented rules, as importing its library takes a fifth of a second."""
    if constants := sys.modules.get("huggingface_hub.constants"):
        return Path(constants.HF_HUB_CACHE)
    home = os.getenv("HF_HOME", os.getenv("XDG_CACHE_HOME", "~/.cache") + "/huggingface")
    folder = os.getenv("HF_HUB_CACHE", os.getenv("HUGGINGFACE_HUB_CACHE", f"{home}/hub"))
    return Path(os.path.expandvars(folder)).expanduser()


def hub_files(name: str, allow_flawed: bool) -> ModelFiles:
    """Get the files of "owner/repository" or a timm name. The architecture is checked before the weights."""
    if "/" in name:
        config = _require(name, CONFIG)
        if name not in PINS:  # those are known to be good, so being offline shows before torch is imported
            _check_architecture(config, allow_flawed)
        settings = read_settings(config)
        has_text = settings.get("model_type") == "siglip"
        return ModelFiles(
            config=config,
            preprocessor=None if "architecture" in settings else _fetch(name, PREPROCESSOR),
            weights=_require(name, *WEIGHTS),
            tokenizer=_fetch(name, TOKENIZER) if has_text else None,
            tokenizer_config=_fetch(name, TOKENIZER_CONFIG) if has_text else None,
        )

    from fewsight.encoder.architecture import registered_model

    _check_architecture(name, allow_flawed)
    registered = registered_model(name)
    if not registered.hf_hub_id:
        raise FewsightError(
            f"{name} is not on the hub. Download {registered.url} and pass it as the backbone."
        )
    filenames = [registered.hf_hub_filename] if registered.hf_hub_filename else WEIGHTS
    tagged_name = f"{registered.architecture}.{registered.tag}" if registered.tag else name
    return ModelFiles(_require(registered.hf_hub_id, *filenames), timm_name=tagged_name)


def _check_architecture(source: str | Path, allow_flawed: bool) -> None:
    from fewsight.encoder.architecture import stated_flaw

    if (flaw := stated_flaw(source)) and not allow_flawed:
        raise FewsightError(flaw)


def _require(repository: str, *filenames: str) -> Path:
    """Return the first of these files that is cached, or else the first that the hub has."""
    for find in (_cached, _fetch):
        for filename in filenames:
            if path := find(repository, filename):
                return path
    raise BackboneUnavailable(f"The hub repository {repository} has no {' or '.join(filenames)}.")


def _revision(repository: str) -> str:
    return PINS[repository].revision if repository in PINS else "main"


def _cached(repository: str, filename: str) -> Path | None:
    """Find a file in the hub's cache. One that was downloaded from a branch is filed under its commit."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repository, filename, revision=_revision(repository))
    if not isinstance(found, str):
        return None
    path = Path(found).absolute()
    # The cache links each file to a blob that is named by its checksum.
    if path.is_symlink() and not _keep_if_intact(path, path.readlink().name):
        say(f"The cached {filename} of {repository} failed its checksum, and was discarded.")
        return None
    return path


def _fetch(repository: str, filename: str) -> Path | None:
    """Download a file, or return None if the repository has no such file."""
    import huggingface_hub as hub
    from huggingface_hub import errors as hub_errors

    if path := _cached(repository, filename):
        return path
    revision = _revision(repository)
    if hub.try_to_load_from_cache(repository, filename, revision=revision) is hub._CACHED_NO_EXIST:
        return None
    try:
        # Asked first and once, since hf_hub_download retries for a long time when there is no network.
        checksum = ""
        with suppress(hub_errors.RemoteEntryNotFoundError):  # the download then caches the absence
            url = hub.hf_hub_url(repository, filename, revision=revision)
            listed = hub.get_hf_file_metadata(url, timeout=SECONDS_TO_ANSWER)
            checksum = listed.etag or ""
            if listed.commit_hash is None:
                raise hub_errors.FileMetadataError("something other than the hub answered")
            if not filename.endswith(".json"):
                say(f"Downloading {repository} ({(listed.size or 0) / 1e6:.0f} MB)")
        path = Path(hub.hf_hub_download(repository, filename, revision=revision)).absolute()
    except hub_errors.RemoteEntryNotFoundError:
        return None
    except hub_errors.GatedRepoError as error:
        raise BackboneUnavailable(
            f"{repository} is gated: ask for access on the hub, then `hf auth login`."
        ) from error
    except (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError) as error:
        raise BackboneUnavailable(
            f"The backbone '{repository}' is not a file, a folder or a hub repository that you can read."
        ) from error
    except Exception as error:  # the hub's HTTP library, and so its errors, differ between releases
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise BackboneUnavailable(
            f"{filename} of {repository} is not cached, and could not be downloaded ({cause}). "
            f"Check the connection, or copy it from huggingface.co/{repository} and pass --backbone FILE."
        ) from error
    if not _keep_if_intact(path, checksum):
        raise BackboneUnavailable(
            f"The download of {filename} from {repository} failed its checksum, and was discarded. "
            "A proxy or a sign-in page may have answered in the hub's place."
        )
    return path


def _keep_if_intact(path: Path, checksum: str) -> bool:
    """Delete a file that fails its checksum: SHA-256 for large files, git's blob hash for small ones."""
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", checksum):
        return True
    digest = hashlib.sha256() if len(checksum) == 64 else hashlib.sha1(b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        if hashlib.file_digest(file, lambda: digest).hexdigest() == checksum:
            return True
    for damaged in (path.resolve(), path):
        damaged.unlink(missing_ok=True)
    return False
