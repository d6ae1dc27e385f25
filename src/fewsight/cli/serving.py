"""The command that serves the page and the HTTP API."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fewsight.cli.settings import Keywords, takes_settings

SOURCE_HELP = (
    "A folder of class folders, which may be new. Any other source gives predictions only. "
    "Default: fewsight-examples, or with --images a folder among your user data."
)
IMAGES_HELP = "A folder of images to label where it lies. It is never changed."


@takes_settings
def serve(
    source: Annotated[Path | None, Argument(help=SOURCE_HELP)] = None,
    images: Annotated[Path | None, Option(metavar="DIR", help=IMAGES_HELP)] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, Option(help="Any address but this machine's own needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None, Option(envvar="FEWSIGHT_TOKEN", help="A secret that every client must give.")
    ] = None,
    *,
    settings: Keywords,
) -> None:
    """Label images on a web page, and over HTTP."""
    from fewsight.web import server
    from fewsight.web.access import Access

    access = Access(host, token)
    server.serve(source and source.expanduser(), settings, access, port, images and images.expanduser())
