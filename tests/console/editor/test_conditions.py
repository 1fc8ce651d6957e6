"""Conditions go from menus to an expression, and back."""

import itertools

import pytest

from console.editor.conditions import COMPARISONS, EXPRESSION, Condition, Row, read_condition, write_condition
from genjin.check import InvalidFlow, load_flow
from genjin.jsondata import to_text

SUBJECTS = {"list": "customer.tags", "time": "customer.last['order.paid']", "value": "customer.attributes.等级"}
VALUES = {"text": 'it\'s \\ && "VIP" || S V', "number": "-1.5", "days": "60", "none": ""}
ROWS = [Row(SUBJECTS[each.subjects], each.name, VALUES[each.blank]) for each in COMPARISONS.values()]


def check(condition):
    flow = {"steps": [{"id": "wait", "when": write_condition(condition), "delay": "1d"}]}
    load_flow(to_text(flow), file="flow.yaml", others={})


@pytest.mark.parametrize("any_is_enough", [False, True])
def test_any_two_rows_read_back_as_they_were_chosen(any_is_enough):
    for rows in itertools.product(ROWS, repeat=2):
        condition = Condition(rows, any_is_enough)
        assert read_condition(write_condition(condition)) == condition


def test_every_comparison_passes_the_check():
    check(Condition(tuple(row for row in ROWS if row.comparison != "matches")))
    check(Condition((Row("customer.name", "matches", "甲|乙"),)))


def test_the_documented_audiences_are_shown_as_menus():
    win_back = "customer.last['order.paid'] != null && time(customer.last['order.paid']) < now - span('60d')"
    assert read_condition(win_back).rows == (Row("customer.last['order.paid']", "before", "60"),)
    assert read_condition('${{ "VIP" in customer.tags }}').rows == (Row("customer.tags", "has", "VIP"),)


def test_what_the_menus_cannot_say_keeps_its_meaning_beside_another_row():
    for source in ("ctx.a ? ctx.b : ctx.c && ctx.d", "size(ctx.a) > 1"):
        assert read_condition(source).rows == (Row(EXPRESSION, value=source),)
    rows = (Row(EXPRESSION, value="ctx.a || ctx.b"), Row("ctx.c", "true"))
    assert write_condition(Condition(rows)) == "(ctx.a || ctx.b) && ctx.c == true"


@pytest.mark.parametrize("row", [Row("customer.addedAt", "before"), Row("trigger.n", "over", "1 || true")])
def test_a_missing_number_is_a_mistake_and_lets_nobody_through(row):
    with pytest.raises(InvalidFlow):
        check(Condition((row,)))
