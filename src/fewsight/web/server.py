"""From a SOURCE to a running server."""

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
from PIL import Image

from fewsight.classifier import Classifier
from fewsight.classifier.saved import SUFFIX
from fewsight.commands.sources import open_sources
from fewsight.errors import FewsightError, FewsightWarning
from fewsight.images import read_examples
from fewsight.images.examples import class_root
from fewsight.progress import say
from fewsight.web.access import Access
from fewsight.web.app import create_app
from fewsight.web.connections import TimedConnection
from fewsight.web.limits import Limits
from fewsight.workspace.folder import TRASH, list_folder
from fewsight.workspace.workspace import Workspace

SECONDS_TO_FINISH = 5  # for the requests under way at Ctrl-C


def serve(source: Path, settings: Mapping[str, Any], access: Access, port: int) -> None:
    """Serve the source until Ctrl-C. Port 0 takes any that is free."""
    with _listen(access.host, port) as listener, open_workspace(source, settings) as workspace:
        # From here on the page shows such things, and each edit would repeat them.
        warnings.simplefilter("ignore", FewsightWarning)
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
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


@contextmanager
def open_workspace(source: Path, settings: Mapping[str, Any]) -> Iterator[Workspace]:
    """Open a folder for editing, or any other source for predictions only."""
    with ExitStack() as stack:
        title = source.resolve().name
        if _can_be_edited(source):
            workspace = Workspace(_checked_root(source, settings), title, settings)
        else:
            scratch = Path(stack.enter_context(TemporaryDirectory(prefix="fewsight-")))
            workspace = Workspace(scratch, title, settings, open_sources([source], settings))
        stack.callback(workspace.inbox.close)
        if workspace.learner.problem:
            raise FewsightError(workspace.learner.problem)
        if labeller := workspace.learner.labeller:
            for extractor in labeller.fitted.model.embedder.extractors:
                _ = extractor.encoder  # load it now, and not during the first request
        yield workspace


def _can_be_edited(source: Path) -> bool:
    if source.exists():
        return source.is_dir() and os.access(source, os.W_OK)
    return source.suffix.lower() not in (SUFFIX, ".csv", ".txt")  # a folder, to be made at the first edit


def _checked_root(source: Path, settings: Mapping[str, Any]) -> Path:
    """Find the folder of classes to edit. Errors and downloads show now, at the terminal."""
    if not list_folder(source).examples:
        with warnings.catch_warnings(action="ignore", category=FewsightWarning):
            Classifier(**settings).fit([Image.new("RGB", (8, 8))], ["blank"])
    elif not (
        source / TRASH.parent
    ).exists():  # a folder that the page has used is taken as the page shows it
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
