"""The page at the bridge's own address: the API's reference, drawn from its OpenAPI document.

It has no script and loads nothing, since FastAPI's own pages need other hosts, and users may be on a closed network.
"""

import base64
import hashlib
import re
from functools import cache

from fastapi import APIRouter, FastAPI, Request
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from starlette.responses import HTMLResponse

from bridge.api_docs.outline import Reference

router = APIRouter(include_in_schema=False)


@router.get("/")
def api_docs(request: Request) -> HTMLResponse:
    """Not a coroutine, so that callbacks are still answered while the first request draws the page."""
    page, style_hash = _draw(request.app)
    policy = f"default-src 'none'; style-src 'sha256-{style_hash}'; base-uri 'none'; frame-ancestors 'none'"
    return HTMLResponse(page, headers={"Content-Security-Policy": policy})


@cache
def _draw(app: FastAPI) -> tuple[str, str]:
    templates = Environment(loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined)
    templates.filters["prose"] = _prose
    style = templates.get_template("page.css").render()
    page = templates.get_template("page.html").render(reference=Reference(app.openapi()), style=Markup(style))
    return page, base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()


def _prose(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
