"""A backbone's files from the Hugging Face hub: the local cache first, then one checked download."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import errors as hub_errors

from fewsight.encoder.architecture import registered_model, stated_architecture
from fewsight.encoder.model_files import CONFIG, PREPROCESSOR, WEIGHTS, ModelFiles, read_settings
from fewsight.errors import FewsightError
from fewsight.progress import say

SECONDS_TO_ANSWER = 10


def hub_files(name: str) -> ModelFiles:
    """Takes "owner/repository" or a timm name. The architecture is checked before any weights are fetched."""
    if "/" in name:
        config = _require(name, CONFIG)
        stated_architecture(config)
        preprocessor = None if "architecture" in read_settings(config) else _fetch(name, PREPROCESSOR)
        return ModelFiles(_require(name, *WEIGHTS), config, preprocessor)

    stated_architecture(name)
    registered = registered_model(name)
    if not registered.hf_hub_id:
        raise FewsightError(
            f"{name} is not on the hub. Download {registered.url} and pass it as the backbone."
        )
    filenames = [registered.hf_hub_filename] if registered.hf_hub_filename else WEIGHTS
    tagged_name = f"{registered.architecture}.{registered.tag}" if registered.tag else name
    return ModelFiles(_require(registered.hf_hub_id, *filenames), timm_name=tagged_name)


def _require(repository: str, *filenames: str) -> Path:
    """The first of these files that is cached, or else the first that the hub has."""
    for find in (_cached, _fetch):
        for filename in filenames:
            if path := find(repository, filename):
                return path
    raise FewsightError(f"The hub repository {repository} has no {' or '.join(filenames)}.")


def _cached(repository: str, filename: str) -> Path | None:
    found = hub.try_to_load_from_cache(repository, filename)
    if not isinstance(found, str):
        return None
    path = Path(found).absolute()
    # The cache links each file to a blob that is named by its checksum.
    if path.is_symlink() and not _keep_if_intact(path, path.readlink().name):
        say(f"The cached {filename} of {repository} failed its checksum, and was discarded.")
        return None
    return path


def _fetch(repository: str, filename: str) -> Path | None:
    """None if the repository has no such file."""
    if path := _cached(repository, filename):
        return path
    if hub.try_to_load_from_cache(repository, filename) is hub._CACHED_NO_EXIST:
        return None
    try:
        # Asked first and once, since hf_hub_download retries for a long time when there is no network.
        checksum = ""
        with suppress(
            hub_errors.RemoteEntryNotFoundError
        ):  # the download then notes the absence in the cache
            listed = hub.get_hf_file_metadata(hub.hf_hub_url(repository, filename), timeout=SECONDS_TO_ANSWER)
            checksum = listed.etag or ""
            if listed.commit_hash is None:
                raise hub_errors.FileMetadataError("something other than the hub answered")
            if not filename.endswith(".json"):
                say(f"Downloading {repository} ({(listed.size or 0) / 1e6:.0f} MB)")
        path = Path(hub.hf_hub_download(repository, filename)).absolute()
    except hub_errors.RemoteEntryNotFoundError:
        return None
    except hub_errors.GatedRepoError as error:
        raise FewsightError(
            f"{repository} is gated: ask for access on the hub, then `hf auth login`."
        ) from error
    except (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError) as error:
        raise FewsightError(
            f"The backbone '{repository}' is not a file, a folder or a hub repository that you can read."
        ) from error
    except Exception as error:  # the hub's HTTP library, and so its errors, differ between releases
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise FewsightError(
            f"{filename} of {repository} is not cached, and could not be downloaded ({cause}). "
            f"Check the connection, or copy it from huggingface.co/{repository} and pass --backbone FILE."
        ) from error
    if not _keep_if_intact(path, checksum):
        raise FewsightError(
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
