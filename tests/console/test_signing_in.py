import asyncio

import httpx
import pytest
from playwright.async_api import expect

from adapters.mongo.console_sessions import ConsoleSessions, Person
from console.access import SESSION_COOKIE
from console.addresses import own_address


def stranger():
    return httpx.AsyncClient(follow_redirects=True, trust_env=False, headers={"Accept-Language": "en"}, timeout=30)


async def sign_in_with_wecom(console, new_page, choice):
    page = await new_page(console.url("default", "/employees"))
    await page.get_by_role("button", name="Sign in with WeCom").click()
    await page.get_by_role("link", name=choice).click()
    await page.wait_for_url(f"{console.base_url}/**")
    return page


async def test_a_listed_employee_signs_in_with_wecom_and_out_again(console, new_page):
    page = await sign_in_with_wecom(console, new_page, "viewer")
    assert page.url == console.url("default", "/employees")
    assert (await page.goto(console.url("default", "/many/cancel"))).status == 403
    cookies = await page.context.cookies()

    await page.locator(".account summary").click()
    await page.get_by_role("button", name="Sign out", exact=True).click()
    await expect(page.get_by_role("status")).to_have_text("You have signed out.")
    await page.context.add_cookies(cookies)
    await page.goto(console.url("default", "/"))
    await expect(page.get_by_role("heading")).to_have_text("Sign in")


@pytest.mark.parametrize(
    ("choice", "told"),
    [
        ("Someone outside the company", "Only the company's own employees"),
        ("A linked company's member", "Only the company's own employees"),
        ("zhang", "zhang may not use the console"),
    ],
)
async def test_nobody_else_whom_wecom_identifies_gets_in(console, new_page, choice, told):
    page = await sign_in_with_wecom(console, new_page, choice)
    await expect(page.get_by_role("alert")).to_contain_text(told)
    assert SESSION_COOKIE not in [cookie["name"] for cookie in await page.context.cookies()]


async def test_wecoms_answer_signs_in_only_the_browser_that_asked(console):
    async with stranger() as asker, stranger() as other:
        left = await asker.get(f"{console.base_url}/sign-in/wecom", headers={"User-Agent": "Mozilla wxwork/4.1"})
        at_wecom = httpx.URL(left.headers["Refresh"].partition("url=")[2])
        assert at_wecom.path == "/connect/oauth2/authorize"
        answer = await asker.get(at_wecom.copy_add_param("employee", "boss"), follow_redirects=False)
        assert (await other.get(answer.headers["Location"])).status_code == 403
        assert (await asker.get(answer.headers["Location"])).url.path == "/w/default/"


async def test_the_same_id_in_another_company_has_no_rights(console):
    secret = await console.services.get(ConsoleSessions).add(
        "session", Person(name="boss", corp_id="another"), lifetime_ms=60_000
    )
    async with stranger() as browser:
        browser.cookies.set(SESSION_COOKIE, secret)
        assert (await browser.get(console.url("default"))).status_code == 403


async def test_a_link_works_once_and_its_session_can_be_ended(console, workspace):
    status, link, _ = await console.system.genjin("console-link", "--workspace", workspace, "--subject", "Mei")
    assert status == 0
    async with stranger() as first, stranger() as second:
        assert (await first.get(link.strip())).url.path == f"/w/{workspace}/"
        assert "has been used" in (await second.get(link.strip())).text
        assert "Made a sign-in link" in (await first.get(console.url(workspace, "/audit"))).text

        assert (await console.system.genjin("console-link", "--end", "mei"))[0] == 0
        assert (await first.get(console.url(workspace))).url.path == "/sign-in"


async def test_links_and_sessions_expire(console, workspace):
    link = await console.link(workspace, lifetime_ms=1)
    person = Person(name="late", only_workspace=workspace, rights=["read"])
    secret = await console.services.get(ConsoleSessions).add("session", person, lifetime_ms=1)
    await asyncio.sleep(0.5)
    async with stranger() as browser:
        browser.cookies.set(SESSION_COOKIE, secret)
        assert "has expired" in (await browser.get(link)).text
        assert (await browser.get(console.url(workspace))).url.path == "/sign-in"


@pytest.mark.parametrize("elsewhere", ["https://example.com", "//example.com", "/\\example.com", "/\t/example.com", ""])
def test_nobody_is_sent_on_to_another_site(elsewhere):
    assert own_address(elsewhere) == "/"


async def test_the_language_follows_the_browser_and_then_the_switch(console, workspace, new_page):
    page = await new_page(await console.link(workspace), locale="zh-CN")
    await page.get_by_role("link", name="客户", exact=True).click()
    await page.locator(".account summary").click()
    await page.get_by_role("link", name="English").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("Customers")
