import base64
import hashlib
import html
import re

import httpx
import pytest

from bridge.app import make_app


@pytest.fixture(scope="module")
async def served():
    """The page and the OpenAPI document. Neither needs a token or a store."""
    transport = httpx.ASGITransport(make_app(services=None, consumer=None))
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        return await client.get("/"), (await client.get("/openapi.json")).json()


def text_of(page, section):
    [markup] = re.findall(f'<section id="{section}">(.*?)</section>', page.text, re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]+>", "", markup)).split())


def test_the_bridges_address_shows_every_route_with_its_right_and_parameters(served):
    page, document = served
    assert (page.status_code, page.headers["content-type"]) == (200, "text/html; charset=utf-8")
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            text = text_of(page, operation["operationId"])
            assert f"{method.upper()} {path}" in text
            assert "needs " in text or not path.startswith("/v1/")
            assert all(
                given["name"] in text for given in operation.get("parameters", []) if given["name"] != "workspace"
            )


def test_a_route_shows_its_body_and_its_answer(served):
    text = text_of(served[0], "send_events_v1_events_post")
    assert "needs send_events" in text
    assert "The <code>next</code> of the page before." in served[0].text
    assert "type required string" in text
    assert "id string or integer An id that was stored before is dropped." in text
    assert "Answers 202: Submitted ids list of string" in text


def test_every_link_leads_somewhere_and_nothing_is_loaded(served):
    page, _ = served
    ids = set(re.findall(r' id="([^"]+)"', page.text))
    links = set(re.findall(r'(?:href|src)="([^"]*)"', page.text))
    assert {link for link in links if link.removeprefix("#") not in ids} == {"openapi.json"}
    [style] = re.findall("<style>(.*)</style>", page.text, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    assert page.headers["content-security-policy"].startswith(f"default-src 'none'; style-src 'sha256-{digest}';")
