"""The routes, guards and page, put together."""

import mimetypes
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from fewsight import __version__
from fewsight.errors import FewsightError
from fewsight.web import api, page
from fewsight.web.access import Access, Gate
from fewsight.web.bodies import BodyCheck
from fewsight.web.limits import Limits, QueueLimit
from fewsight.web.wire import refusal
from fewsight.workspace.batcher import Batcher
from fewsight.workspace.workspace import Workspace

STATIC = Path(__file__).with_name("static")


def create_app(workspace: Workspace, access: Access, limits: Limits) -> FastAPI:
    app = FastAPI(
        title="fewsight",
        version=__version__,
        docs_url=None,  # both viewers load their scripts from another site
        redoc_url=None,
        telemetry={"auto_configure": False},
        form_limits={"max_files": limits.request_files, "max_fields": 8, "max_part_size": 4096},
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=access.host_names, www_redirect=False),
            Middleware(Gate, token=access.token),
            Middleware(QueueLimit, limits=limits),
            Middleware(BodyCheck, most_bytes=limits.request_bytes),
        ],
        exception_handlers=dict.fromkeys([FewsightError, OSError, RequestValidationError], refusal),
    )
    app.state.workspace, app.state.limits = workspace, limits
    app.state.batcher = Batcher(lambda: workspace.labeller)
    app.state.explainer = ThreadPoolExecutor(1, "fewsight-explain")  # one explanation fills every core
    app.include_router(api.router)
    app.include_router(page.router)

    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise, and modules then fail
    app.mount("/", StaticFiles(directory=STATIC, html=True))
    return app
