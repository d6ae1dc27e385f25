"""Fetch the archives that are free to download."""

import hashlib
import http.client
import shutil
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from fewsight.episodes.data.archives import CIFAR_ARCHIVE, CUB_ARCHIVE
from fewsight.errors import FewsightError
from fewsight.progress import say, track
from fewsight.storage import atomic_write

MEGABYTE = 1_000_000
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class RemoteArchive:
    site: str
    name: str
    md5: str
    megabytes: int


CIFAR = RemoteArchive(
    "https://www.cs.toronto.edu/~kriz", CIFAR_ARCHIVE, "eb9058c3a382ffc7106e4002c42a8d85", 170
)
CUB = RemoteArchive(
    "https://data.caltech.edu/records/65de6-vp158/files",
    CUB_ARCHIVE,
    "97eceeb196236b17998738112f37df78",
    1151,
)
DOWNLOADS = {"cifar-fs": CIFAR, "fc100": CIFAR, "cub": CUB}


def download_archive(split: str | None, folder: Path) -> None:
    """Download a benchmark's archive into the folder, and keep it only if its checksum is right."""
    if split is None:
        raise FewsightError(f"--download needs --split, one of: {', '.join(DOWNLOADS)}.")
    if split not in DOWNLOADS:
        raise FewsightError(
            f"{split} cannot be downloaded: its images are ImageNet's, which needs an account at "
            "image-net.org. Give the folder of a copy, or of ILSVRC2012."
        )
    download = DOWNLOADS[split]
    url = f"{download.site}/{download.name}"
    advice = f"Try again, or put the file in {folder}."
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(folder).free < download.megabytes * MEGABYTE:
            raise FewsightError(f"{download.name} needs {download.megabytes} MB free in {folder}.")
        say(f"Downloading {url} to {folder}")
        with atomic_write(folder / download.name) as unfinished:
            if (md5 := _fetch(url, unfinished, download.megabytes)) != download.md5:
                raise FewsightError(
                    f"{url} failed its checksum (MD5 {md5}, expected {download.md5}), so nothing was kept. "
                    f"The server may have sent a web page or stopped early. {advice}"
                )
    except (OSError, http.client.HTTPException) as error:
        raise FewsightError(f"Cannot download {url}: {error}. {advice}") from error


def _fetch(url: str, path: Path, megabytes: int) -> str:
    """Save the URL's content, and return its MD5."""
    digest = hashlib.md5(usedforsecurity=False)
    request = urllib.request.Request(url, headers={"User-Agent": "fewsight"})
    with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
        for chunk in track(iter(lambda: response.read(MEGABYTE), b""), "Megabytes", megabytes):
            digest.update(chunk)
            file.write(chunk)
    return digest.hexdigest()
