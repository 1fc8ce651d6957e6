"""Drafts: who may change them, and that nobody overwrites what they have not seen."""

import pytest

from adapters.mongo.catalog import Catalog
from console.editor.examples import examples
from engine.operations.versions import rollback
from tests.console.editor.pages import Editing

FLOW = """\
version: %s
trigger: {on: lead.created, instanceKey: customerId, reenter: afterEnd}
void: never
steps:
  - {id: wait, delay: %s}  # why
"""
TWO_DAYS = {"f.delay": ["duration", "2", "d"]}


@pytest.fixture
async def editing(console, workspace, client):
    await console.system.publish({"nurture.yaml": FLOW % (1, "1d")}, workspace)
    return Editing(client, "nurture")


@pytest.fixture
def live(console, workspace):
    async def flows():
        return (await console.services.get(Catalog).of(workspace)).flows

    return flows


@pytest.mark.parametrize("name", [name for name, each in examples().items() if each.outline.has_trigger])
async def test_every_example_can_be_reviewed_and_published_as_it_is(client, live, name):
    await client.post("/editor", data={"example": name, "name": "示例 (1)"})
    editing = Editing(client, "示例 (1)")
    review = await client.get(f"{editing.path}/review")
    assert "The customer enters" in review.text
    assert ("Failed" in review.text) == (name == "discount-approval"), "only a web service's answer cannot be made up"
    await editing.publish()
    assert (await live()).keys() == {"示例 (1)", *(called for _, called in examples()[name].outline.calls())}


async def test_a_draft_of_the_live_version_takes_the_next_number_and_keeps_its_comments(editing, live):
    await editing.change("1", **TWO_DAYS)
    await editing.publish(seen_version=1)
    assert (await live())["nurture"].version == 2
    assert "{id: wait, delay: 2d}  # why" in await editing.text()
    assert "Unpublished drafts" not in (await editing.client.get("/editor")).text


async def test_a_page_that_shows_an_older_draft_cannot_save_publish_or_discard(console, workspace, editing, live):
    old_form = await editing.form("1")
    async with console.client(workspace, name="李四") as other:
        await Editing(other, "nurture").change("1", **TWO_DAYS)
    assert "李四 has changed this draft" in (await editing.post(old_form | {"do": "delete:1"}, 409))["error"]
    for action in ("publish", "discard"):
        answer = await editing.client.post(f"{editing.path}/{action}", data={"revision": old_form["revision"]})
        assert answer.status_code == 409
    assert "delay: 2d" in await editing.text()
    assert (await live())["nurture"].version == 1


async def test_a_version_that_went_live_meanwhile_is_replaced_only_knowingly(console, workspace, editing, live):
    await editing.change("1", **TWO_DAYS)
    await console.system.publish({"nurture.yaml": FLOW % (2, "5d")}, workspace)
    assert (await editing.publish(seen_version=1)).status_code == 409
    assert "Version 2 went live after this draft was begun" in await editing.page()
    await editing.publish(seen_version=2)
    assert (await live())["nurture"].version == 3


async def test_content_that_was_rolled_back_is_published_only_after_a_question(console, workspace, editing, live):
    await console.system.publish({"nurture.yaml": FLOW % (2, "2d")}, workspace)
    await rollback(console.services, workspace, "nurture", by="test")
    await editing.change("1", **TWO_DAYS)
    assert "Bring back the version that was rolled back" in (await editing.publish(seen_version=1)).text
    assert (await live())["nurture"].version == 1
    await editing.publish(seen_version=1, force="true")
    assert (await live())["nurture"].version == 2


async def test_broken_yaml_is_kept_but_not_published_and_can_be_undone(editing, live):
    before = await editing.text()
    await editing.change("yaml", text="steps: [")
    assert "The forms cannot show this text" in await editing.page("trigger")
    assert "Mend these mistakes first" in (await editing.client.get(f"{editing.path}/review")).text
    assert (await editing.publish(seen_version=1)).status_code == 400
    await editing.change("yaml", do="undo")
    assert await editing.text() == before

    await editing.change("yaml", text=f"flow: other\n{before}")
    assert (await editing.publish(seen_version=1)).status_code == 400
    assert (await live()).keys() == {"nurture"}


@pytest.mark.parametrize("name", ["nurture", "a/b", "", "<b>"])
async def test_a_name_that_is_taken_or_unfit_is_refused(editing, name):
    answer = await editing.client.post("/editor", data={"example": "onboarding", "name": name})
    assert answer.status_code == 400
    assert "Unpublished drafts" not in answer.text


async def test_editing_needs_the_right_the_workspace_and_the_token(console, workspace, editing):
    form = await editing.form("1") | TWO_DAYS
    posts = ["/editor", *(editing.path + end for end in ("", "/publish", "/discard", "/reports/backtest"))]
    async with console.client(workspace, rights=["read"]) as reader, console.client("elsewhere") as stranger:
        for client in (reader, stranger):
            for path in ("/editor", editing.path, f"{editing.path}/review"):
                assert (await client.get(console.url(workspace, path))).status_code == 403
            for path in posts:
                assert (await client.post(console.url(workspace, path), data=form)).status_code == 403
    forged = await editing.client.post(editing.path, data=form | {"csrf": ""}, headers={"X-CSRF-Token": ""})
    assert forged.status_code == 403
    assert "delay: 1d" in await editing.text()


async def test_the_review_names_each_change_and_can_simulate_every_arm_of_a_split(console, workspace, client):
    text = examples()["offer-test"].text
    await console.system.publish({"offer.yaml": text}, workspace)
    editing = Editing(client, "offer")
    changed = text.replace("45%, next: gift", "25%, next: gift").replace("10%", "30%").replace("[order.paid, ", "[")
    await editing.change("yaml", text=changed)
    pages = [(await client.get(f"{editing.path}/review", params={"person": number})).text for number in range(1, 9)]
    assert "<ins>25% → 3. Message the customer</ins>" in pages[0]
    assert "<ins>A contact is removed</ins>" in pages[0]
    assert any("立减" in page for page in pages)
    assert any("试用装" in page for page in pages)
