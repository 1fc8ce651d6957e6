import json

import pytest

from adapters.mongo.audit import Audit
from engine.operations.links import create_link, list_links
from genjin.errors import InvalidInput, UnknownOutcome

ADD_CODE = "externalcontact/add_contact_way"


async def test_a_customer_who_uses_a_link_arrives_with_its_state(play, sandbox, system):
    async def links(*arguments):
        code, out, err = await system.genjin("links", *arguments)
        assert code == 0, err
        return out, err

    code = json.loads((await links("create", "春季展会", "--employee", "li", "--employee", "wang", "--json"))[0])
    url, hint = await links("create", "抖音 a&b#1", "--employee", "li", "--kind", "acquisition", "--name", "三月")
    assert "acquisition_links" in hint
    await sandbox.open_link(code["url"], "by-code")
    await sandbox.open_link(url.strip(), "by-link")
    await sandbox.first_reply("li", "by-link")
    (scanned,), (opened, replied) = await play.events(customer="by-code"), await play.events(customer="by-link")
    assert [scanned.data["state"], opened.data["state"]] == ["春季展会", "抖音 a&b#1"]

    first, second = json.loads((await links("list", "--json"))[0])
    assert (first, first["kind"], first["employees"]) == (code, "code", ["li", "wang"])
    assert (second["id"], second["name"], second["url"]) == (replied.data["linkId"], "三月", url.strip())
    audit = await system.services.get(Audit).collection.find({"action": "create-link"}).to_list(None)
    assert [
        (entry["by"], link["id"] in entry["detail"]) for entry, link in zip(audit, (first, second), strict=True)
    ] == [(first["by"], True)] * 2

    page = await list_links(system.services, "default", limit=1)
    rest = await list_links(system.services, "default", after=page.next)
    assert [link.id for link in (*page.items, *rest.items)] == [first["id"], second["id"]]
    assert [link.id for link in (await list_links(system.services, "default", state="春季展会")).items] == [first["id"]]
    assert (await list_links(system.services, "locked")).items == []


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"state": " "}, "state is empty"),
        ({"state": "x" * 31}, "limit of 30"),
        ({"state": "字" * 22, "kind": "acquisition"}, "limit of 64"),
        ({"name": "x" * 31}, "limit of 30"),
        ({"employees": [" "]}, "at least one employee"),
        ({"employees": [f"e{n}" for n in range(101)]}, "limit of 100"),
    ],
)
async def test_a_link_that_wecom_would_refuse_or_cut_is_not_asked_for(system, sandbox, wrong, cause):
    before = sandbox.call_counts().get(ADD_CODE)
    with pytest.raises(InvalidInput, match=cause):
        await create_link(
            system.services, "default", **{"kind": "code", "state": "a", "employees": ["li"]} | wrong, by="t"
        )
    assert sandbox.call_counts().get(ADD_CODE) == before


async def test_a_lost_answer_says_that_it_is_safe_to_ask_again(play, sandbox, system):
    sandbox.inject(ADD_CODE, lose=True)
    with pytest.raises(UnknownOutcome, match="again"):
        await create_link(system.services, "default", kind="code", state="lost", employees=["li"], by="t")
    assert (await list_links(system.services, "default", state="lost")).items == []
    assert len(sandbox.calls(ADD_CODE, "lost")) == 1
