"""The console's routes, and the headers that every answer carries."""

from fastapi import FastAPI
from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from adapters.services import Services
from console import refusals
from console.addresses import WORKSPACE_PREFIX
from console.editor import routes as editor
from console.pages import (
    audit,
    changes,
    customers,
    dead_letters,
    employees,
    enrolling,
    flows,
    instances,
    messages,
    overview,
    signing_in,
    versions,
    work,
)
from console.static_files import FOLDERS
from genjin.limits import MIB

_ABOUT_FLOWS = (editor, flows, versions, enrolling, instances, messages)
AREAS = (overview, *_ABOUT_FLOWS, customers, employees, dead_letters, changes, work, audit)
"""The modules whose routes are in a workspace."""

_LARGEST_REQUEST = 32 * MIB
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def make_app(services: Services) -> ASGIApp:
    app = FastAPI(openapi_url=None)
    app.state.services = services
    app.add_api_route("/healthz", _healthz)
    app.include_router(signing_in.router)
    for area in AREAS:
        app.include_router(area.router, prefix=WORKSPACE_PREFIX)
    for prefix, folder in FOLDERS.items():
        app.mount(prefix, StaticFiles(directory=folder, check_dir=False))
    refusals.explain_in(app)
    return _with_headers(RequestBodyLimitMiddleware(app, _LARGEST_REQUEST))


async def _healthz() -> dict[str, bool]:
    return {"alive": True}


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def console(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                is_versioned = scope["path"].startswith("/static/") and scope["query_string"]
                caching = "max-age=31536000, immutable" if is_versioned and message["status"] == 200 else "no-store"
                MutableHeaders(scope=message).update({**_HEADERS, "Cache-Control": caching})
            await send(message)

        await app(scope, receive, send_with_headers)

    return console
