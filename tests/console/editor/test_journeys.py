"""The editor in a real browser."""

import re

from playwright.async_api import expect

from adapters.mongo.audit import Audit
from adapters.mongo.customers import Customers
from adapters.mongo.filters import AuditFilter
from engine.reports.flows import live_flow, show_flow

FLOW = """\
trigger: {on: lead.created, instanceKey: customerId, reenter: afterEnd}
void: [{on: deal.won}]
steps:
  - {id: wait, delay: 1d}
  - {id: ask, action: sendText, with: {text: 旧的问候}}
"""
MARKUP = '<img src=x onerror="document.title=1">'


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def saved(page):
    await expect(page.locator("#saving")).to_be_hidden()
    await expect(page.locator("#not-saved")).to_be_hidden()


async def open_part(page, name):
    await page.locator(".part", has=page.get_by_text(name, exact=True)).click()
    await expect(page.locator("#panel-title")).to_have_text(name)


async def test_an_operator_publishes_an_example_changes_it_and_undoes_the_change(console, workspace, new_page):
    page = await new_page(await console.link(workspace, name="王芳"), locale="zh-CN")

    async def publish():
        await button(page, "发布").click()
        await button(page, "确认发布").click()
        await page.wait_for_url(re.compile("/flows/"))

    async def live_wording():
        return (await live_flow(console.services, workspace, "新客跟进")).by_id["tip"].arguments["text"]

    await page.goto(console.url(workspace, "/editor"))
    await page.get_by_role("button", name="新客首周").click()
    await page.get_by_role("textbox", name="新流程的名称").fill("新客跟进")
    await button(page, "开始编辑").click()
    await open_part(page, "3. 给客户发消息")
    text = page.get_by_role("textbox", name="文字内容")
    await text.fill("好" * 1400)
    await expect(page.locator("[data-bytes]")).to_contain_text("4200 / 4000")
    await expect(page.locator('[data-field="f.with.text"] > .mistakes')).to_contain_text("4200")
    await text.fill(MARKUP)
    await page.get_by_label("插入变量").select_option(label="客户昵称")
    await expect(page.locator(".bubble")).to_have_text(f"{MARKUP}客户昵称")
    await saved(page)
    await page.reload()
    first_wording = f"{MARKUP}${{{{ default(customer.name, '朋友') }}}}"
    await expect(text).to_have_value(first_wording)
    await page.get_by_role("link", name="检查并发布").click()
    await expect(page.locator(".simulation")).to_contain_text(MARKUP)
    assert not await page.locator("main img").count()
    await publish()
    assert await live_wording() == first_wording

    await page.get_by_role("link", name="编辑").click()
    await open_part(page, "3. 给客户发消息")
    await text.fill("新的文案")
    await page.get_by_role("link", name="检查并发布").click()
    await expect(page.locator(".changes li").first).to_contain_text("3. 给客户发消息 · 文字内容")
    await expect(page.locator(".changes ins")).to_have_text("新的文案")
    await publish()
    assert await live_wording() == "新的文案"

    await page.goto(console.url(workspace, "/flows/新客跟进/versions"))
    await page.locator("[data-open=back-to-1]").click()
    async with page.expect_navigation():
        await page.locator("dialog[open] .primary").click()
    assert await live_wording() == first_wording
    entries, _ = await console.services.get(Audit).page(workspace, AuditFilter(flow="新客跟进"), limit=9, after=None)
    assert [(each.by, each.action) for each in entries] == [
        ("console:王芳", "rollback"),
        *[("console:王芳", "publish")] * 2,
    ]
    assert (await show_flow(console.services, workspace, "新客跟进")).source.startswith("# A week with a new customer")


async def test_a_scheduled_flow_is_built_from_menus_and_its_audience_is_counted(console, workspace, page):
    def make(record):
        record.add_contact("li", at=1, stored=1, state="fair" if record.id != "c0" else "ad")
        record.name = MARKUP

    for number in range(3):
        await console.services.get(Customers).change(workspace, f"c{number}", make)
    await page.goto(console.url(workspace, "/editor"))
    await page.get_by_role("button", name="Start with an empty flow").click()
    await page.get_by_role("textbox", name="The new flow's name").fill("fair")
    await button(page, "Start editing").click()
    await page.get_by_label("On a schedule").check()
    await page.get_by_label("On these days").select_option("chosen")
    await page.get_by_label("Fri").check()
    await button(page, "Add a condition").click()
    await page.get_by_label("What to test").select_option(label="The customer's channel")
    await page.get_by_label("Value", exact=True).fill("fair")
    await saved(page)

    await button(page, "Add a step").last.click()
    await page.get_by_role("button", name="Message the customer").click()
    await expect(page.locator("#mistake-count")).to_have_text("1 mistake")
    await page.get_by_role("textbox", name="Text").fill("Hello")
    await button(page, "Move up").click()
    await open_part(page, "2. Wait a while")
    await button(page, "Delete the step").click()
    await expect(page.locator("#outline")).not_to_contain_text("Wait a while")
    await button(page, "Undo").click()
    await expect(page.locator("#outline")).to_contain_text("2. Wait a while")

    await page.get_by_role("link", name="Review and publish").click()
    audience = page.get_by_role("region", name="Audience")
    await expect(audience).to_contain_text("2 of 3 customers match")
    await expect(audience).to_contain_text(MARKUP)
    await button(page, "Publish").click()
    await button(page, "Publish now").click()
    await page.wait_for_url(re.compile("/flows/"))
    flow = await live_flow(console.services, workspace, "fair")
    assert (flow.trigger.audience, flow.schedule.days, flow.batch) == ("customer.state == 'fair'", ["fri"], True)
    assert [step.kind for step in flow.steps] == ["action", "delay"]


async def test_the_review_backtests_a_change_and_simulates_a_later_event(console, workspace, page):
    await console.system.publish({"nurture.yaml": FLOW}, workspace)
    for customer in ("c1", "c2"):
        await console.system.send("lead.created", {"customerId": customer, "employeeId": "li"}, workspace=workspace)
    await page.goto(console.url(workspace, "/editor/nurture", part="yaml"))
    await page.get_by_role("textbox", name="YAML").fill(FLOW.replace("旧的", "新的"))
    await page.get_by_role("link", name="Review and publish").click()
    backtest = page.get_by_role("region", name="Backtest")
    await expect(backtest).to_contain_text("Would get different messages 2", timeout=120_000)
    await expect(page.locator(".simulation")).to_contain_text("新的问候")
    await page.get_by_label("Event", exact=True).select_option("deal.won")
    await expect(page.locator(".simulation")).to_contain_text("Voided")
    await expect(page.locator(".simulation")).not_to_contain_text("新的问候")


async def test_the_second_of_two_editors_is_told_and_keeps_what_they_typed(console, workspace, new_page):
    await console.system.publish({"nurture.yaml": FLOW}, workspace)
    first, second = [await new_page(await console.link(workspace, name=name)) for name in ("Li", "Wang")]
    for page in (first, second):
        await page.goto(console.url(workspace, "/editor/nurture", part=2))
    await first.get_by_role("textbox", name="Text").fill("Li's wording")
    await saved(first)
    text = second.get_by_role("textbox", name="Text")
    await text.fill("Wang's wording")
    await expect(second.get_by_role("alert")).to_contain_text("Li has changed this draft")
    await expect(text).to_have_value("Wang's wording")
    await button(second, "Load the saved draft").click()
    await expect(text).to_have_value("Li's wording")
