"""Importing, exporting and finding customers."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.operations.customers import import_customers, set_customer
from engine.operations.sync import sync_customers
from engine.reports.customers import CustomerSearch, export_customers, find_customer, list_customers
from genjin.check import load_flows
from genjin.customers.aliases import AliasRules
from genjin.errors import Conflict, InvalidInput
from genjin.lists.customer_file import read_customer_file
from genjin.lists.writer import as_cell, csv_lines
from tests.customers.helpers import operations, values

RULES = AliasRules(("unionId", "phone"))
FLOW = """
trigger:
  schedule: {at: "10:00"}
  audience: anniversary(customer.attributes.birthday) &&
    customer.attributes.spent > 1 && customer.attributes.shop == '7'
  maxAudience: 9
  reenter: never
batch: true
void: never
steps: [{id: wait, delay: 1d}]
"""
FLOWS = [load_flows({"birthday.yaml": FLOW}, others={})[0].flow]


def attributes(text, flows=()):
    return [row.edit.attributes for row in read_customer_file(text, RULES, flows).rows]


async def import_text(idle, text, **options):
    return await import_customers(idle, idle.workspace, text.encode(), by="t", file="f.csv", **options)


async def found(idle, **wanted):
    return [each.id for each in (await list_customers(idle, idle.workspace, CustomerSearch(**wanted))).items]


def test_a_cell_means_what_the_live_flows_use_it_as():
    text = 'Customer ID;Spent;shop;other;gone;left\nc1;"1 234,50";7;7;NULL;'
    assert attributes(text, FLOWS) == [{"spent": 1234.5, "shop": "7", "other": 7, "gone": None}]
    with pytest.raises(InvalidInput, match=r"line 2: .*birthday.* two readings"):
        attributes("customerId,birthday\nc1,3/5/1990", FLOWS)


def test_a_phone_number_that_a_spreadsheet_gave_decimals_is_refused():
    with pytest.raises(InvalidInput, match=r"line 2: phone is '13800000001.0', which is formatted as a number"):
        attributes("customerId,phone\nc1,13800000001.0")


@pytest.mark.parametrize(
    "text", ["=1+1", "+86 1", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1", "007", "1" * 18, "1E5", "TRUE"]
)
def test_text_that_a_spreadsheet_would_not_keep_is_escaped(text):
    assert as_cell(text) == f"'{text}"


_TEXT = st.text("='+-@[]{}0179.,eE a张\"\n", min_size=1, max_size=6) | st.sampled_from(["null", "true", "'null", "[1]"])
_VALUES = _TEXT.filter(lambda text: text == text.strip()) | st.integers(-99, 10**9) | st.booleans()


@given(_VALUES | st.lists(_VALUES, max_size=2) | st.sampled_from([12.5, {"a": 1}]))
def test_what_is_exported_is_read_back(value):
    [read] = attributes(csv_lines([["customerId", "x"], ["c1", value]]))
    assert (read["x"], type(read["x"])) == (value, type(value))


async def test_a_file_is_merged_and_a_row_may_name_its_customer_by_an_alias(idle):
    await set_customer(idle, idle.workspace, "c1", aliases={"unionId": "u1"}, attributes={"kept": 1, "old": 1})
    rows = [",u1,138 0000 0001,张三,null,2", "c2,,,李四,,3", ",u9,,王五,,4", "c2,,,李四,,3"]
    text = "\n".join(["customerId,unionId,Phone,name,old,level", *rows])
    assert (await import_text(idle, text, dry_run=True)).changed == 2 and await found(idle) == ["c1"]
    result = await import_text(idle, text)
    assert (result.changed, result.new, result.repeated, result.unknown_lines) == (2, 1, 1, [4])
    assert (result.aliases, result.attributes, result.ignored_columns) == (
        ["unionId", "phone"],
        ["old", "level"],
        ["name"],
    )
    record = await values(idle, "c1")
    assert (record["aliases"]["phone"], record["attributes"]) == ("+8613800000001", {"kept": 1, "level": 2})
    assert (await import_text(idle, text)).unchanged == 2


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("c3,+86 138 0000 0009,a", "phone \\+8613800000009 belongs to the customer owner"),
        ("c3,138-0000-0001,a", "line 2 has the phone \\+8613800000001 too"),
        ("c3,1.38E+10,a", "Excel has rounded"),
        ("c3,138****0003,a", "not one whole phone number"),
        ("owner,," + "x" * 9000, "with note, the customer's attributes are over the limit"),
        ("c1,13800000001,b", "line 2 has the same customerId but another attributes.note"),
        (",,a", "customerId is empty"),
    ],
    ids=range(7),
)
async def test_one_bad_row_is_named_and_nothing_is_written(idle, row, cause):
    await set_customer(idle, idle.workspace, "owner", aliases={"phone": "13800000009"}, attributes={"big": "x" * 9000})
    with pytest.raises(InvalidInput, match=f"nothing was imported from f.csv:\nline 3: .*{cause}"):
        await import_text(idle, f"customerId,phone,note\nc1,13800000001,a\n{row}\n")
    assert await found(idle) == ["owner"]


async def test_an_export_has_no_formula_and_imports_as_it_was(idle, company):
    await company.add_customer("li", "c1", name='=HYPERLINK("http://a","b")')
    await sync_customers(idle, idle.workspace)
    given = {"name": "own", "phone": "@x", "+plus": "007", "a b": [1, "二"], "n": -5}
    await set_customer(
        idle, idle.workspace, "c1", aliases={"phone": "13800000001", "shopUserId": "0042"}, attributes=given
    )
    text = "".join([part async for part in export_customers(idle, idle.workspace, CustomerSearch(), by="t")])
    cells = [cell for row in csv.reader(io.StringIO(text.removeprefix("\ufeff"))) for cell in row]
    assert text[0] == "\ufeff" and [cell for cell in cells if cell[:1] in set("=+-@")] == ["-5"]
    again = await import_text(idle, text)
    assert (again.changed, again.unchanged, sorted(again.attributes)) == (0, 1, sorted(given))


async def test_customers_are_found_by_name_alias_tag_and_employee(idle, company):
    for employee, customer, name in (("li", "c1", "王小明"), ("Wang", "c2", "Anna (小明妈)"), ("li", "c3", "王小明")):
        await company.add_customer(employee, customer, name=name)
    await company.edit_customer("li", "c3", tags=[company.add_tag("VIP")], remark="王总")
    await sync_customers(idle, idle.workspace)
    await set_customer(idle, idle.workspace, "c2", aliases={"phone": "13800000002"}, attributes={})
    for wanted, expected in [
        ({"name": "小明"}, ["c1", "c2", "c3"]),
        ({"name": "ＡＮＮＡ ("}, ["c2"]),
        ({"name": ".*"}, []),
        ({"name": "王总"}, ["c3"]),
        ({"alias": "+86 138-0000-0002"}, ["c2"]),
        ({"alias": "nobody's"}, []),
        ({"tag": "VIP", "employee": "LI"}, ["c3"]),
        ({"employee": "wang"}, ["c2"]),
    ]:
        assert await found(idle, **wanted) == expected, wanted
    first = await list_customers(idle, idle.workspace, CustomerSearch(employee="li"), limit=1)
    second = await list_customers(idle, idle.workspace, CustomerSearch(employee="li"), limit=1, after=first.next)
    assert ([each.id for each in first.items + second.items], second.next) == (["c1", "c3"], None)
    assert [await find_customer(idle, idle.workspace, who) for who in ("c1", "13800000002", "王总", "小明")] == [
        *("c1", "c2", "c3", None)
    ]
    with pytest.raises(Conflict, match=r"c1 \(with li\), c3"):
        await find_customer(idle, idle.workspace, "王小明")


async def test_a_search_reads_only_the_records_that_it_finds(idle, company):
    company.add_customers("li", [f"c{number}" for number in range(300)])
    company.add_customers("wang", ["z"], tags=[company.add_tag("VIP")])
    await company.add_customer("wang", "z", name="罕见", union_id="u1")
    await sync_customers(idle, idle.workspace)
    for wanted in ({"name": "见"}, {"alias": "u1"}, {"tag": "VIP"}, {"employee": "wang"}):
        seen = await operations(idle, lambda wanted=wanted: found(idle, **wanted))
        assert 0 < sum(each.get("docsExamined", 0) for each in seen) <= 3, wanted


async def test_the_commands_and_the_routes(system, shop, genjin, api):
    (system.folder / "members.csv").write_bytes(
        "会员名单\r\ncustomerId;phone;等级\r\nc1;13800000001;金\r\n".encode("gb18030")
    )
    said = await genjin("customers", "import", "members.csv", "--encoding", "gb18030", "-w", shop)
    assert "1  changed" in said and "attributes.等级" in said
    assert "attributes.等级  金" in await genjin("customers", "show", "138 0000 0001", "-w", shop)
    listed = await genjin("customers", "list", "--alias", "13800000001", "-w", shop, "--json")
    assert (await api("GET", "customers", workspace=shop, alias="c1"))["items"] == listed != []
    assert await api("GET", "customers/c1/record", workspace=shop) == listed[0] | {"contacts": []}
    await genjin("customers", "export", "out.csv", "-w", shop)
    assert await api("GET", "customers.csv", workspace=shop) == (system.folder / "out.csv").read_bytes()
    assert (await api("GET", "customers", alias="13800000001"))["items"] == []
    await api("GET", "customers", workspace=shop, name=" ", status=400)
    await api("GET", "customers.csv", workspace=shop, rights=["send_events"], status=403)
