import pytest

from genjin.language.diff import diff_flows
from tests.language.samples import EVERY_KIND, load, steps


def changes(old, new):
    return [str(change) for change in diff_flows(load(old), load(new))]


def test_comments_the_version_and_spelled_out_defaults_are_no_change():
    new = "# note\nversion: 9\n" + EVERY_KIND.replace("{id: pause, delay: 1h}", "{delay: 1h, id: pause, next: mark}")
    assert changes(EVERY_KIND, new.replace("saveAs: order", "saveAs: order\n    await: none")) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("text: hello", "text: 你好", ["changed step tell with.text: hello -> 你好"]),
        ("total > 0", "total > 5", ['changed trigger.when: "event.total > 0" -> "event.total > 5"']),
        ("tries: 0", "tries: '0'", ['changed context.tries: 0 -> "0"']),
        ("paid: false", "paid: null", ["changed context.paid: false -> null"]),
        ("when: ctx.paid, ", "", ['removed step thanks when: "ctx.paid"']),
        ("  - when: ctx.tries > 5\n", "", ["removed void rule: when ctx.tries > 5"]),
        (
            "total < 10",
            "total < 20",
            [
                "changed step size case 1: when ctx.order.body.total < 10, go to end"
                " -> when ctx.order.body.total < 20, go to end"
            ],
        ),
        (
            "  - id: size\n",
            "  - {id: rest, delay: 2d, when: '!ctx.paid'}\n  - id: size\n",
            ["changed step morning next: size -> rest", 'added step rest: delay 2d, when "!ctx.paid"'],
        ),
    ],
)
def test_a_change_is_told_in_steps_and_conditions(old, new, expected):
    assert changes(EVERY_KIND, EVERY_KIND.replace(old, new)) == expected


def test_moving_a_step_shows_as_the_jumps_that_change():
    first, second = "{id: a, delay: 1d}", "{id: b, delay: 2d}"
    assert changes(steps(first, second), steps(second, first)) == [
        "changed first step: a -> b",
        "changed step b next: end -> a",
        "changed step a next: b -> end",
    ]


def test_the_order_of_writes_counts_when_one_reads_another():
    old, new = (steps(f"{{id: a, set: {{{pair}}}}}") for pair in ('x: 1, y: "${{ ctx.x }}"', 'y: "${{ ctx.x }}", x: 1'))
    assert changes(old, new) == ["changed the order of step a set: x; y -> y; x"]
