"""An operator's journeys, in a real browser."""

import asyncio
import csv
import io
import re

import pytest
from playwright.async_api import expect

from adapters.mongo.filters import AuditFilter
from engine.reports.audit import list_audit
from engine.reports.customers import show_customer
from tests.support.operated import CALLING, Shop
from tests.support.targets import target
from tests.support.waiting import eventually

OFFER = """
title: 会员日
trigger: {on: member.listed, instanceKey: [employeeId, customerId], reenter: afterEnd}
goal: {on: order.paid, within: 7d}
void: [{on: friend.removed}]
steps:
  - {id: offer, action: sendText, with: {text: '=全场九折<b>!</b>'}}
  - {id: wait, delay: 1d}
  - {id: again, action: sendText, with: {text: old wording}}
"""
NICKNAME = '=1+1<img src=x onerror="alert(1)"><script>alert(1)</script>'


@pytest.fixture
async def shop(console, workspace):
    async with target() as hook:
        yield Shop(console.system, hook, workspace)


async def click(page, name, role="button"):
    await page.get_by_role(role, name=name, exact=True).first.click()


async def click_and_agree(page, name):
    await click(page, name)
    await page.get_by_role("dialog").get_by_role("button", name=name).click()


async def audit(console, workspace):
    lines = (await list_audit(console.services, workspace, AuditFilter())).items
    return [line.action for line in reversed(lines) if line.by == "console:tester"]


async def exported(page):
    async with page.expect_download() as downloading:
        await click(page, "Export", "link")
    text = (await (await downloading.value).path()).read_bytes().decode()
    assert text.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(text[1:])))


async def test_a_list_is_checked_enrolled_and_then_cancelled_after_its_count(console, shop, page):
    await shop.waiting()
    await page.goto(console.url(shop.name, "/flows/nurture"))
    await click(page, "Enrol a list", "link")
    as_chinese_excel_saves_it = "customerId,备注\r\nc1,甲\r\nc2,乙\r\nc2,乙\r\n".encode("gbk")
    file = {"name": "名单.csv", "mimeType": "text/csv", "buffer": as_chinese_excel_saves_it}
    await page.get_by_label("CSV file").set_input_files(file)
    await click(page, "Check the file")
    await expect(page.get_by_text("choose another format")).to_be_visible()
    await click(page, "Choose another file", "link")
    await page.get_by_label("CSV file").set_input_files(file)
    await page.get_by_label("It was saved as").select_option("gb18030")
    await click(page, "Check the file")
    await expect(page.get_by_text("2 of 3 rows would enter")).to_be_visible()
    assert await console.system.show(f"{shop.name}:nurture:c1") is None
    await click(page, "Enrol 2")

    await page.goto(console.url(shop.name))
    await click(page, "Enrolling a list", "link")
    await expect(page.get_by_text("2 of 3 rows were enrolled")).to_be_visible()
    for customer in ("c1", "c2"):
        await console.system.until(f"{shop.name}:nurture:{customer}", step="wait")
    await click(page, "Go back", "link")
    await expect(page.locator(".node.delay")).to_contain_text("2 running")
    await page.locator(".node.delay").click()
    await click(page, "Cancel the running…", "link")
    [latecomer] = await shop.enter("c3")
    await click(page, "Yes, all 2")
    await expect(page.get_by_text("Done for 2 of 2")).to_be_visible()
    assert (await console.system.show(latecomer))["status"] == "running"
    assert await audit(console, shop.name) == ["enroll", "cancel"]


async def test_a_bad_list_names_its_line_and_enrols_nobody(console, shop, client):
    await shop.waiting()
    checking = await client.post("/flows/nurture/enrol", files={"file": ("a.csv", b"customerId\nc1\n1.38E+17\n")})

    async def explained():
        return "line 3" in (await client.get(checking.url)).text

    await eventually(explained)
    assert "Enrol 1" not in (await client.get(checking.url)).text


async def test_versions_are_compared_upgraded_rolled_back_and_paused(console, shop, page):
    [instance] = await shop.about_to_call("c1")
    await console.system.publish({"order.yaml": CALLING.replace("URL", f"{shop.hook.url}/new-address")}, shop.name)
    await page.goto(console.url(shop.name, "/flows/order/versions"))
    await expect(page.locator("del")).to_contain_text(shop.path)
    await expect(page.locator("ins")).to_contain_text("/new-address")

    await click(page, "Upgrade its instances", "link")
    await expect(page.get_by_text("Upgrade 1 instance to version 2?")).to_be_visible()
    await click(page, "Upgrade")
    await expect(page.get_by_text("Upgraded to version 2: 1")).to_be_visible()
    await console.system.until(instance, version=2)

    await page.goto(console.url(shop.name, "/flows/order/versions"))
    await click_and_agree(page, "Roll back to this")
    await expect(page.get_by_role("heading", level=1)).to_contain_text("v1")
    await click_and_agree(page, "Pause")
    await expect(page.get_by_role("heading", level=1)).to_contain_text("Paused")
    await click(page, "Resume")
    await expect(page.get_by_role("heading", level=1)).to_contain_text("Active")
    assert await audit(console, shop.name) == ["upgrade", "rollback", "pause", "resume"]


async def test_the_overview_leads_to_failures_and_dead_letters_and_they_are_mended(console, shop, page):
    [instance] = await shop.failed("c1")
    job = await shop.dead_letters()
    await page.reload()
    await click(page, "order: 1 failed at call", "link")
    await click(page, "c1", "link")
    in_temporal = await page.get_by_role("link", name="Open in Temporal").get_attribute("href")
    assert (await page.request.get(in_temporal.replace("/namespaces/", "/api/v1/namespaces/"))).ok
    await click(page, "Retry")
    await console.system.until(instance, status="completed")

    await click(page, "Overview", "link")
    await click(page, "2 dead letters", "link")
    assert "hunter2" not in await page.content()
    await page.get_by_label("Any kind").select_option("job")
    await page.wait_for_url(re.compile("kind=job"))
    await click(page, "Redrive all…", "link")
    await click(page, "Yes, all 1")
    await console.system.until(job, status="completed")
    await page.goto(console.url(shop.name, "/dead-letters"))
    await click_and_agree(page, "Discard")
    await expect(page.get_by_text("No dead letters")).to_be_visible()


async def test_a_customer_is_found_explained_and_opted_out_and_their_nickname_stays_text(console, new_page):
    system, sandbox, instance = console.system, console.sandbox, "default:offer:zhang:wm1"
    await system.publish({"offer.yaml": OFFER})
    await sandbox.add_customer("zhang", "wm1", name=NICKNAME)
    await system.send("member.listed", {"employeeId": "zhang", "customerId": "wm1"})
    await system.until(instance, step="wait")

    async def is_named():
        return (await show_customer(console.services, "default", "wm1")).name == NICKNAME

    await eventually(is_named)
    page = await new_page(await console.link("default"))
    await click(page, "Customers", "link")
    await page.wait_for_load_state()
    await page.keyboard.press("/")
    await page.keyboard.type("onerror\n")
    await page.wait_for_url(re.compile("q=onerror"))
    assert [row["name"] for row in await exported(page)] == [f"'{NICKNAME}"]
    await click(page, NICKNAME, "link")
    await expect(page.get_by_role("heading", level=1)).to_have_text(NICKNAME)
    await expect(page.get_by_text("Message the customer: the task is with the employee")).to_be_visible()

    await click(page, "zhang", "link")
    await expect(page.get_by_role("link", name="Waiting for a tap")).to_contain_text("1")
    [row] = await exported(page)
    assert (row["Customer"], row["Message"], row["Status"]) == (f"'{NICKNAME}", "'=全场九折<b>!</b>", "Waiting")

    await click(page, NICKNAME, "link")
    await click_and_agree(page, "Opt out")
    await expect(page.get_by_role("heading", level=1)).to_contain_text("Opted out")
    await eventually(lambda: [task["status"] for task in sandbox.tasks("wm1")] == ["cancelled"])
    # Of an opt-out and an opt-in within one second, the opt-out may count.
    await asyncio.sleep(1)
    await click_and_agree(page, "Opt back in")
    await expect(page.get_by_role("heading", level=1)).to_have_text(NICKNAME)

    phone = await new_page(await console.link("default"), locale="zh-CN", viewport={"width": 375, "height": 700})
    of_the_flow = [f"/flows/offer{tab}" for tab in ("", "/goal", "/versions", "/enrol", "/upgrade")]
    lists = ["/flows", "/messages", "/messages?flow=offer", "/instances", "/instances?flow=offer", "/jobs", "/audit"]
    people = ["/customers", "/customer?id=wm1", "/employees", "/employee?employee=zhang", f"/instance?id={instance}"]
    for path in ("/", "/dead-letters", "/many/cancel", *of_the_flow, *lists, *people):
        assert (await phone.goto(console.url("default", "") + path)).ok, path
        assert await phone.locator("main img, main script").count() == 0, path
        assert await phone.evaluate("document.documentElement.scrollWidth") <= 375, path


async def test_a_list_pages_from_the_latest_and_exports_every_page(console, shop, client):
    await shop.waiting()
    await console.system.send_all(
        [{"type": "lead.created", "data": {"customerId": f"c{number}"}} for number in range(51)], workspace=shop.name
    )

    async def all_are_exported():
        return len((await client.get("/instances.csv")).text.splitlines()) == 1 + 51

    await eventually(all_are_exported)
    first = (await client.get("/instances", params={"flow": "nurture"})).text
    following = re.search('rel="next" href="(.*?)"', first)[1].replace("&amp;", "&")
    second = (await client.get(console.base_url + following)).text
    listed = [re.findall(r">(c\d+)</a>", text) for text in (first, second)]
    assert ([len(each) for each in listed], len({*listed[0], *listed[1]})) == ([50, 1], 51)


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/flows/missing", 404),
        ("/nowhere", 404),
        ("/work/missing", 404),
        ("/instances?status=odd", 400),
        ("/instances?version=x", 400),
        ("/messages?after=x", 400),
        ("/audit.csv?since=never", 400),
        ("/employees?period=odd", 400),
        ("/customer?id=", 400),
    ],
)
async def test_a_wrong_address_gets_a_page_that_says_so(client, path, status):
    answer = await client.get(path)
    assert (answer.status_code, "That did not work" in answer.text) == (status, True)
    assert "default-src 'none'" in answer.headers["Content-Security-Policy"]


async def test_a_workspace_may_have_any_name_and_its_empty_pages_say_what_to_do(console):
    async with console.client("华东/50% #1") as client:
        for path in ("/", "/flows", "/customers", "/employees", "/jobs", "/dead-letters", "/audit", "/messages"):
            answer = await client.get(path)
            assert (answer.status_code, 'class="empty"' in answer.text) == (200, True), path
