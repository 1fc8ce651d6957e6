"""The routes are read from the console itself, so a new one is covered without being listed here."""

import re
from html import escape

import pytest
from fastapi import FastAPI
from playwright.async_api import expect
from starlette.responses import HTMLResponse

from console.app import AREAS
from tests.support.operated import Shop
from tests.support.serving import serve


def routes_of(area):
    app = FastAPI()
    app.include_router(area.router)
    paths = app.openapi()["paths"]
    return [(method.upper(), re.sub("{.*?}", "cancel", path)) for path in paths for method in paths[path]]


ROUTES = [route for area in AREAS for route in routes_of(area)]
CHANGES = [path for method, path in ROUTES if method == "POST"]


async def test_no_route_answers_for_another_workspace_or_without_a_session(console, client):
    assert len(ROUTES) > 25
    for method, path in ROUTES:
        assert (await client.request(method, console.url("default", path))).status_code == 403, path
    client.cookies.clear()
    for method, path in ROUTES:
        answer = await client.request(method, path)
        assert answer.url.path == "/sign-in" or answer.status_code == 401, path


async def test_an_id_from_another_workspace_is_not_found(console, client):
    [instance] = await Shop(console.system, None, console.new_workspace()).waiting("c1")
    assert (await client.get("/instance", params={"id": instance})).status_code == 404
    assert (await client.get("/customer", params={"id": "c1"})).status_code == 404
    assert (await client.post("/one/cancel", data={"id": instance})).status_code == 404
    assert (await console.system.show(instance))["status"] == "running"


async def test_every_change_needs_the_token_of_its_own_session(console, workspace, client):
    async with console.client(workspace) as other_session:
        for token in ("", other_session.headers["X-CSRF-Token"]):
            for path in CHANGES:
                answer = await client.post(path, headers={"X-CSRF-Token": token})
                assert (answer.status_code, "Nothing was changed" in answer.text) == (403, True), path


async def test_a_form_on_another_site_changes_nothing(console, workspace, page):
    await Shop(console.system, None, workspace).waiting()
    # Another port of the same host is the hardest case, since the browser sends the session's cookie there.
    form = f'<form method="post" action="{escape(console.url(workspace, "/pausing"))}">'
    async with serve(HTMLResponse(f'{form}<button name="paused" value="true">Win a prize</button></form>')) as site:
        await page.goto(site)
        await page.get_by_role("button").click()
        await expect(page.get_by_text("Nothing was changed")).to_be_visible()
    await page.goto(console.url(workspace, "/flows"))
    await expect(page.get_by_role("row", name="nurture")).to_contain_text("Active")


async def test_a_reader_can_change_nothing(console, workspace):
    async with console.client(workspace, rights=["read"]) as reader:
        for path in CHANGES:
            answer = await reader.post(path)
            assert (answer.status_code, "You need the right" in answer.text) == (403, True), path


@pytest.mark.parametrize(
    ("rights", "allowed"),
    [
        (["read"], []),
        (["read", "send_events"], ["Opt out"]),
        (["can_manage_workflow"], ["Opt out", "Cancel the instance", "Redrive"]),
        (["manage_automation"], ["Opt out", "Cancel the instance", "Redrive", "Discard"]),
    ],
)
async def test_each_right_offers_and_allows_its_own_changes(console, workspace, new_page, rights, allowed):
    [instance] = await Shop(console.system, None, workspace).waiting("c1")
    letter = await console.dead_letter(workspace)
    page, offered = await new_page(await console.link(workspace, rights)), []
    for address in (console.url(workspace, "/customer", id="c1"), console.url(workspace, "/dead-letters")):
        await page.goto(address)
        offered += await page.get_by_role("main").get_by_role("button").all_inner_texts()
    assert offered == allowed

    changes = {
        "Opt out": ("/customer/opt-out", {"id": "c1", "opted_out": "true"}),
        "Cancel the instance": ("/one/cancel", {"id": instance}),
        "Redrive": ("/many/redrive", {"counted_at": 1}),
        "Discard": ("/one/discard", {"id": letter}),
    }
    async with console.client(workspace, rights) as client:
        statuses = {name: (await client.post(path, data=form)).status_code for name, (path, form) in changes.items()}
    assert statuses == {name: 200 if name in allowed else 403 for name in changes}
