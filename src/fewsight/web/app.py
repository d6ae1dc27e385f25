"""The routes, guards and page, put together."""

import asyncio
import mimetypes
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from fewsight import __version__
from fewsight.errors import FewsightError
from fewsight.web import api, page
from fewsight.web.access import Access, AccessCheck
from fewsight.web.bodies import BodyCheck
from fewsight.web.dependencies import page_slot
from fewsight.web.limits import Limits, QueueLimit
from fewsight.web.responses import ReportFailures, error_response
from fewsight.workspace.batcher import Batcher
from fewsight.workspace.workspace import Workspace

STATIC = Path(__file__).with_name("static")
PAGE_REQUESTS_AT_ONCE = 24  # of the 40 threads that they share with the API


def create_app(workspace: Workspace, access: Access, limits: Limits) -> FastAPI:
    """Build the application that serves the page and the API for a workspace."""
    app = FastAPI(
        title="fewsight",
        version=__version__,
        docs_url=None,  # both viewers load their scripts from another site
        redoc_url=None,
        telemetry={"auto_configure": False},
        form_limits={"max_files": limits.request_files, "max_fields": 8, "max_part_size": 4096},
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=access.host_names, www_redirect=False),
            Middleware(AccessCheck, token=access.token),
            Middleware(ReportFailures),
            Middleware(QueueLimit, limits=limits),
            Middleware(BodyCheck, most_bytes=limits.request_bytes),
        ],
        exception_handlers=dict.fromkeys([FewsightError, OSError, RequestValidationError], error_response),
    )
    app.state.workspace, app.state.limits = workspace, limits
    app.state.batcher = Batcher(lambda: workspace.labeller)
    app.state.explainer = ThreadPoolExecutor(1, "fewsight-explain")  # one explanation fills every core
    app.state.page_slots = asyncio.Semaphore(PAGE_REQUESTS_AT_ONCE)
    app.include_router(api.router)
    app.include_router(page.router, dependencies=[Depends(page_slot, scope="function")])

    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise, and modules then fail
    app.mount("/", StaticFiles(directory=STATIC, html=True))
    return app
