"""From a SOURCE to a running server."""

import gc
import hashlib
import logging
import os
import socket
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode

import uvicorn
from platformdirs import user_data_path

from fewsight.classifier.saved import SUFFIX
from fewsight.commands.sources import for_keeping, open_sources
from fewsight.errors import FewsightError, FewsightWarning
from fewsight.images import read_examples
from fewsight.images.examples import class_root
from fewsight.images.finding import Finder
from fewsight.progress import say
from fewsight.web.access import Access
from fewsight.web.app import create_app
from fewsight.web.connections import TimedConnection
from fewsight.web.limits import Limits
from fewsight.workspace.folder import list_classes
from fewsight.workspace.names import HIDDEN
from fewsight.workspace.workspace import Workspace

DEFAULT_SOURCE = Path("fewsight-examples")
SECONDS_TO_FINISH = 5  # for the requests under way at Ctrl-C


def serve(
    source: Path | None, settings: Mapping[str, Any], access: Access, port: int, images: Path | None = None
) -> None:
    """Serve the source until Ctrl-C. Port 0 takes any that is free. images: a folder to label in place."""
    with _listen(access.host, port) as listener, open_workspace(source, settings, images) as workspace:
        logging.getLogger("python_multipart").setLevel(logging.ERROR)  # the client is told of its bad form
        config = uvicorn.Config(
            create_app(workspace, access, Limits()),
            log_level="warning",
            http=TimedConnection,
            ws="none",
            timeout_graceful_shutdown=SECONDS_TO_FINISH,
        )
        query = f"?{urlencode({'token': access.token})}" if access.token else ""
        say(f"Examples are kept in {workspace.root}." if workspace.is_editable else "Predictions only.")
        say(f"Open http://{access.host_in_url}:{listener.getsockname()[1]}/{query} (Ctrl-C stops it)")
        gc.freeze()  # or collections would walk all the libraries' objects while a large folder is scored
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


@contextmanager
def open_workspace(
    source: Path | None, settings: Mapping[str, Any], images: Path | None = None
) -> Iterator[Workspace]:
    """Open a folder for editing, or any other source for predictions only."""
    if images and not images.is_dir():
        raise FewsightError(f"--images needs a folder, and {images} is not one.")
    source = source or (_answers_folder(images) if images else DEFAULT_SOURCE)
    with ExitStack() as stack:
        if _can_be_edited(source):
            root, fixed = _checked_root(source, images), None
            settings = for_keeping([], settings)  # its classifier can be downloaded
        else:
            if _is_one_class(source):
                say(
                    f"{source} has no class folders, so its pictures are taken as good parts. "
                    f"To label them, run: fewsight serve --images {source}"
                )
            fixed = open_sources([source], settings)
            root = Path(stack.enter_context(TemporaryDirectory(prefix="fewsight-")))
        # From here on the page shows such things, and each edit would repeat them.
        warnings.simplefilter("ignore", FewsightWarning)
        title = (images or source).resolve().name
        workspace = Workspace(root, settings, images=images, fixed=fixed, title=title)
        stack.callback(workspace.background.close)
        if (learnt := workspace.background.learnt).problem:
            raise FewsightError(learnt.problem)
        for extractor in learnt.embedder.extractors:
            _ = extractor.encoder  # load it now, and not during the first request
        yield workspace


def _answers_folder(images: Path) -> Path:
    """Name the folder for the answers about these images: among the user's data, and the same each time."""
    place = images.resolve()
    key = hashlib.sha256(os.fsencode(place)).hexdigest()[:8]
    return user_data_path("fewsight", appauthor=False) / f"{place.name[:40]}-{key}"


def _can_be_edited(source: Path) -> bool:
    if source.exists():
        return source.is_dir() and os.access(source, os.W_OK) and not _is_one_class(source)
    return source.suffix.lower() not in (SUFFIX, ".csv", ".txt")  # a folder, to be made at the first edit


def _is_one_class(source: Path) -> bool:
    """Tell whether this is a plain folder of pictures, in which the page must not make class folders."""
    if not source.is_dir() or (source / HIDDEN).exists():
        return False
    return {is_folder for _, is_folder in Finder().entries(source)} == {False}


def _checked_root(source: Path, images: Path | None) -> Path:
    """Find the folder of classes to edit. What is wrong with its layout shows now, at the terminal."""
    if images and images.resolve().is_relative_to(source.resolve()):
        raise FewsightError(
            f"The page edits {source}, and must not change {images}, which is in it. "
            "Keep the examples in another folder, or give only --images."
        )
    # A folder that the page has used is taken as the page shows it.
    if not (source / HIDDEN).exists() and list_classes(source)[1]:
        read_examples(source)
        return class_root(source)
    return source


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise FewsightError(f"Cannot listen: {error.strerror}. Choose another --port or --host.") from None
    # asyncio sets this only on sockets of its own making. Without it, each answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
