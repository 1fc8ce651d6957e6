"""Turns a template into a response, in the person's language."""

from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from jinja2 import ChoiceLoader, Environment, FileSystemLoader, PrefixLoader, StrictUndefined
from starlette.responses import HTMLResponse, RedirectResponse, Response

from console import formats
from console.access import Guest, Visit
from console.addresses import address
from console.language import HTML_LANG, LANGUAGE_NAMES, Language, translations
from console.static_files import static_address
from engine.wording import REFUSALS
from genjin.machine.messages import REASONS

_HERE = Path(__file__).parent
_NOTICE_COOKIE = "genjin_notice"


@cache
def _templates(language: Language) -> Environment:
    editor = PrefixLoader({"editor": FileSystemLoader(_HERE / "editor" / "templates")})
    templates = Environment(
        loader=ChoiceLoader([FileSystemLoader(_HERE / "templates"), editor]),
        extensions=["jinja2.ext.i18n"],
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["ext.i18n.trimmed"] = True
    templates.install_gettext_translations(translations(language), newstyle=True)  # type: ignore[attr-defined]
    templates.globals |= {"language": language, "html_lang": HTML_LANG[language], "language_names": LANGUAGE_NAMES}
    templates.globals |= {"static": static_address, "address": address, "zip": zip, "map": map}
    templates.globals |= {"message_reasons": REASONS, "refusals": REFUSALS}
    templates.filters |= formats.filters(language)
    return templates


def render(visit: Guest, template: str, /, *, status: int = 200, **values: Any) -> HTMLResponse:
    """The template gets `visit` and the values."""
    notice = unquote(visit.request.cookies.get(_NOTICE_COOKIE, ""))
    values = {"visit": visit, "in_workspace": isinstance(visit, Visit), "notice": notice, **values}
    response = HTMLResponse(_templates(visit.language).get_template(template).render(values), status)
    if notice:
        response.delete_cookie(_NOTICE_COOKIE)
    return response


def redirect(url: str, *, notice: str = "") -> Response:
    """The next page shows the notice once."""
    response = RedirectResponse(url, 303)
    if notice:
        response.set_cookie(_NOTICE_COOKIE, quote(notice[:300]), max_age=60, httponly=True)
    return response


def set_cookie(visit: Guest, response: Response, name: str, value: str, *, seconds: int) -> None:
    # Behind a proxy that ends TLS, only the settings know that the browser uses https.
    is_secure = (visit.services.settings.console.url or "").startswith("https:")
    response.set_cookie(name, value, max_age=seconds, httponly=True, secure=is_secure, samesite="lax")
