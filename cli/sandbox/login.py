"""Employee login: the two addresses to which a site sends the browser, and the call that says who came back."""

import re
from html import escape
from urllib.parse import urlencode

from starlette.datastructures import URL, QueryParams
from starlette.responses import HTMLResponse, RedirectResponse, Response

from cli.sandbox.answers import require
from cli.sandbox.company import AGENT_ID, Company, new_id
from genjin.durations import MINUTE
from genjin.errors import InvalidInput
from genjin.jsondata import JsonObject, digest

ADDRESSES = {
    "/connect/oauth2/authorize": {"response_type": "code", "scope": "snsapi_base"},
    "/wwlogin/sso/login": {"login_type": "CorpApp"},
}
"""The one inside WeCom and the one for a browser, each with the parameters that only it needs."""

_CODE_LASTS = 5 * MINUTE
_CHOICES = ("employee", "outsider", "linked")


def authorize(company: Company, path: str, query: QueryParams) -> Response:
    """A page that asks who is signing in. With one of `_CHOICES` added to the query, the redirect back."""
    for name, value in {"appid": company.corp_id, "agentid": str(AGENT_ID), **ADDRESSES[path]}.items():
        if query.get(name) != value:
            raise InvalidInput(f"{name} should be {value}")
    back, state = query.get("redirect_uri", ""), query.get("state", "")
    if not _is_trusted(company, back):
        raise InvalidInput(
            f"redirect_uri is not on the app's trusted domain: {company.rules.trusted_domain or 'loopback'}"
        )
    if not re.fullmatch("[A-Za-z0-9]{0,128}", state):
        raise InvalidInput("state is up to 128 letters and digits")
    if not (person := _chosen_person(company, query)):
        return HTMLResponse(_page(company, query))
    code = new_id("login")
    company.put("login_codes", code, {"person": person, "back": back, "until": company.now() + _CODE_LASTS})
    return RedirectResponse(URL(back).include_query_params(code=code, state=state), 302)


def _is_trusted(company: Company, address: str) -> bool:
    # The whole authority is compared, since browsers and parsers disagree about what its odder forms mean.
    domain = re.escape(company.rules.trusted_domain) or r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?"
    return bool(re.match(rf"https?://{domain}([/?#]|\Z)", address, re.IGNORECASE))


def _chosen_person(company: Company, query: QueryParams) -> JsonObject | None:
    """What `auth/getuserinfo` will answer. An employee outside the app's visible range is identified too."""
    if (employee := query.get("employee")) and company.employs(employee):
        return {"userid": employee}
    if outsider := employee or query.get("outsider"):
        return {"openid": f"o{digest(outsider)}"} | (
            {"external_userid": outsider} if company.followers(outsider) else {}
        )
    return {"userid": f"wwlinked/{query['linked']}"} if query.get("linked") else None


def _page(company: Company, query: QueryParams) -> str:
    kept = {name: value for name, value in query.items() if name not in _CHOICES}
    choices = [(name, "employee", name) for name in company.table("employees") if company.employs(name)]
    choices += [
        ("Someone outside the company", "outsider", "visitor"),
        ("A linked company's member", "linked", "admin"),
    ]
    links = "".join(
        f'<li><a href="?{escape(urlencode(kept | {kind: name}))}">{escape(label)}</a>' for label, kind, name in choices
    )
    hidden = "".join(f'<input type="hidden" name="{escape(name)}" value="{escape(kept[name])}">' for name in kept)
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>WeCom sandbox</title>'
        f"<h1>Sign in to the WeCom sandbox</h1><ul>{links}</ul>"
        f'<form>{hidden}<label>Any employee id <input name="employee" required></label> <button>Sign in</button></form>'
    )


def identify(company: Company, body: JsonObject) -> JsonObject:
    login = company.table("login_codes").get(body["code"], {})
    require(login.get("until", 0) > company.now(), 40029)
    require(_is_trusted(company, login["back"]), 50001)
    company.put("login_codes", body["code"], {})
    return dict(login["person"])


CALLS = {"auth/getuserinfo": identify}
