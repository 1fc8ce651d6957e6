import contextlib
import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genjin.check import load_flows
from genjin.errors import InvalidInput
from genjin.language.definition import Definition
from genjin.lists.columns import columns_of
from genjin.lists.roster import decode, read_roster

FLOW = """
trigger:
  on: list.added
  instanceKey: customerId
  when: event.spent > 100 && event.blocked != true && event.shop != '7'
  reenter: never
void: never
steps:
  - {id: wait, until: "at(trigger.visit, 1, '10:00')", late: 1d}
  - {id: hello, action: sendText, with: {text: "${{ trigger.name }}，你好"}}
"""
COLUMNS = columns_of(Definition(flow=load_flows({"list.yaml": FLOW}, others={})[0].flow))
PEOPLE = [{"customerId": "007", "name": "张三"}, {"customerId": "wm2", "name": "Иван"}]


def read(text):
    return [row.data for row in read_roster(text, COLUMNS).rows]


@pytest.mark.parametrize(
    "text",
    [
        "customerId,name\n007,张三\nwm2,Иван",
        "sep=;\r\ncustomerId;name\r\n007;张三\r\nwm2;Иван\r\n",
        "name\tcustomerId\r张三\t007\rИван\twm2\r",
        '"Spring, 2027; all",,\n,,\n Customer ID ,NAME,\n007\xa0, "张三",\n,,\n\nwm2,Иван,\n',
        'customer_id|name\n="007"|张三\ncustomer_id|name\nwm2|Иван\n007|张三\n',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(text):
    assert read(text) == PEOPLE


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gb18030", "utf-16"])
def test_an_encoding_is_named_and_never_guessed(encoding):
    raw = "customerId,name\n007,张三\nwm2,Иван".encode(encoding)
    assert read(decode(raw, encoding.removesuffix("-sig"))) == PEOPLE
    if encoding != "utf-8-sig":
        with pytest.raises(InvalidInput, match="--encoding gb18030"):
            decode(raw, "utf-8")


@pytest.mark.parametrize(
    ("column", "cell", "value"),
    [
        ("spent", "1 234,50", 1234.5),
        ("spent", "1,234,567", 1234567),
        ("spent", "1.234,5", 1234.5),
        ("spent", "1,25E+03", 1250.0),
        ("visit", "01.03.2027", "01.03.2027"),
        ("employeeId", "ｌｉ", "li"),
        ("blocked", "ИСТИНА", True),
        ("blocked", "否", False),
        ("shop", "7", "7"),
        ("other", "7", 7),
        ("other", "12.50", "12.50"),
        ("other", "12345678901234567890", "12345678901234567890"),
    ],
)
def test_a_cell_means_what_the_flow_compares_it_with(column, cell, value):
    [data] = read(f"customerId;name;{column}\nc1;Li;{cell}")
    assert (data[column], type(data[column])) == (value, type(value))


def read_for(condition, text):
    flow = load_flows({"list.yaml": FLOW.replace("event.spent > 100", condition)}, others={})[0].flow
    return [row.data for row in read_roster(text, columns_of(Definition(flow=flow))).rows]


@pytest.mark.parametrize(
    "condition",
    [
        "event.spent > event.threshold",
        "(event.threshold <= trigger.spent)",
        "event.spent - event.threshold > 0.0",
        "double(event.spent) > double(event.threshold)",
    ],
)
def test_cells_that_are_ordered_or_calculated_with_are_numbers(condition):
    [data] = read_for(condition, 'customerId,name,spent,threshold\nc1,Li,9.00,"1,580.00"')
    assert (data["spent"], data["threshold"]) == (9.0, 1580.0)


def test_an_ordered_cell_that_is_no_number_is_refused_unless_it_is_a_date_that_sorts_as_text():
    condition, header = "event.first < event.last", "customerId,name,first,last\n"
    [data] = read_for(condition, header + "c1,Li,2027-03-09,2027-03-10 08:00")
    assert (data["first"], data["last"]) == ("2027-03-09", "2027-03-10 08:00")
    for cell in ("¥9", "2027/3/9"):
        with pytest.raises(InvalidInput, match=r"line 2: first is .* a plain number"):
            read_for(condition, header + f"c1,Li,{cell},5")


@pytest.mark.parametrize(
    ("column", "cell", "value"),
    [
        ("customerId", "'+8613800000001", "+8613800000001"),
        ("customerId", "'007", "007"),
        ("customerId", "'wmAb12", "wmAb12"),
        ("customerId", "`4200001234", "4200001234"),
        ("spent", "'-5", -5),
        ("visit", "'2027-03-01", "2027-03-01"),
        ("name", "'=Li=", "=Li="),
        ("name", "'@Li", "@Li"),
        ("name", "'t Hooft", "'t Hooft"),
        ("name", "'90s kid", "'90s kid"),
        ("name", "'+1'", "'+1'"),
    ],
)
def test_a_spreadsheets_escape_is_removed_and_a_real_apostrophe_stays(column, cell, value):
    cells = {"customerId": "c1", "name": "Li"} | {column: cell}
    [data] = read(f"{';'.join(cells)}\n{';'.join(cells.values())}")
    assert data[column] == value


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,23E+15;Li;5", "Excel has rounded"),
        ("42.0;Li;5", "formatted as a number"),
        ("#N/A;Li;5", "a formula's error"),
        (";Li;5", "customerId is empty"),
        ("c2;;5", "name is empty"),
        ("c2;Li;1,234", "two readings"),
        ("c2;Li;many", "a plain number"),
        ("c2;Li;5;6", "4 cells"),
        ("c1;Li;6", "line 2 has the same customerId but another spent"),
        ('c2;"Li;5\nc3;Wu;5', "quotation mark"),
        ("合计;2;10", "totals"),
        ("Exported on Monday", "not one id"),
    ],
)
def test_a_bad_row_is_named_by_its_line(row, cause):
    with pytest.raises(InvalidInput, match=f"^line 5: .*{cause}"):
        read(f'customerId;name;spent\nc1;"Li";5\nc9;"two\nlines";5\n{row}')


@pytest.mark.parametrize(("cell", "cause"), [("3/1/2027", "write the year first"), ("46447", "the column as Date")])
def test_a_date_is_never_guessed(cell, cause):
    with pytest.raises(InvalidInput, match=f"^line 2: visit.*{cause}"):
        read(f"customerId,name,visit\nc1,Li,{cell}")


def test_a_missing_column_is_named():
    with pytest.raises(InvalidInput, match="a column named customerId: line 1 has '客户', 'name'"):
        read("客户,name\nc1,Li")
    assert read_roster("customerId,name,spent\nc1,Li,5", COLUMNS).absent == ["blocked", "shop", "visit"]


def test_an_employees_id_is_the_same_in_any_letter_case():
    flow = load_flows({"list.yaml": FLOW.replace("Key: customerId", "Key: [employeeId, customerId]")}, others={})[
        0
    ].flow
    roster = read_roster("employeeId,customerId,name\nLi,c1,A\nli,c1,A\nli,C1,A", columns_of(Definition(flow=flow)))
    assert ([row.line for row in roster.rows], roster.repeats) == ([2, 4], [(3, 2)])
    assert read_roster("employeeId,customerId,name\nLi,c1,A\nli,c1,A", COLUMNS).repeats == [(3, 2)]


def test_a_column_that_a_void_rule_matches_on_is_needed():
    text = FLOW.replace("void: never", "void: [{on: order.paid, match: [orderId]}]")
    columns = columns_of(Definition(flow=load_flows({"list.yaml": text}, others={})[0].flow))
    with pytest.raises(InvalidInput, match="a column named orderId"):
        read_roster("customerId,name\nc1,Li", columns)
    with pytest.raises(InvalidInput, match="line 2: orderId is empty"):
        read_roster("customerId,name,orderId\nc1,Li,", columns)


@given(st.lists(st.text('ab张,;|"\n ', max_size=8), min_size=1), st.sampled_from(",;\t"))
def test_what_a_spreadsheet_writes_is_read_back(names, separator):
    people = [{"customerId": f"c{number}", "name": f"<{name}>"} for number, name in enumerate(names)]
    writer = csv.DictWriter(file := io.StringIO(), ["customerId", "name"], delimiter=separator)
    writer.writeheader()
    writer.writerows(people)
    assert read(file.getvalue()) == people


@given(st.text('c1,;"=\r\n .E+-٣²', max_size=40))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(InvalidInput):
        assert all(data["customerId"] and data["name"] for data in read(f"customerId,name,spent\n{text}"))
