import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genjin.errors import ExpressionError
from genjin.expressions import Scope, condition, moment, render
from genjin.expressions.evaluation import Evaluation
from genjin.expressions.templates import _rendered

MONDAY_TEN = 1_803_866_400_000  # 2027-03-01 10:00 in Shanghai
HOUR = 3_600_000

seeded = settings(max_examples=100)
texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\ufdd0"), max_size=12)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e300, 1e300) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3))


def scope(*, zone="Asia/Shanghai", event=None, **ctx):
    return Scope(ctx=ctx, trigger={"id": 7}, event=event, started_at=MONDAY_TEN, now=MONDAY_TEN + HOUR, zone=zone)


def value(source, **given):
    return render("${{ " + source + " }}", scope(**given))


def test_a_condition_gives_its_result_and_the_values_that_it_read():
    assert condition("ctx.replied == false && trigger.id > 5", scope(replied=False, other=1)) == (
        True,
        {"ctx.replied": False, "trigger.id": 7},
    )
    assert condition("${{ ctx.replied }}", scope(replied=False)) == (False, {"ctx.replied": False})


def test_an_unknown_customer_has_an_empty_record():
    assert value("[customer.tags, customer.employees, customer.aliases, customer.attributes, customer.last]") == [
        *([], []),
        *({}, {}, {}),
    ]
    assert value("[customer.optedOut, customer.name, employee.name]") == [False, None, None]
    assert value("'VIP' in customer.tags") is False


def test_the_records_are_read_from_the_scope():
    given = replace(scope(), customer={"tags": ["VIP"]}, employee={"name": "李明"})
    assert condition("'VIP' in customer.tags && !customer.optedOut && employee.name == '李明'", given) == (
        True,
        {"customer.tags": ["VIP"], "customer.optedOut": False, "employee.name": "李明"},
    )


def test_a_loop_may_call_its_items_customer_or_employee():
    source = "ctx.people.map(customer, (customer.name)) + [customer.name]"
    given = replace(scope(people=[{"name": "item"}]), customer={"name": "record"})
    assert render("${{ " + source + " }}", given) == ["item", "record"]


def test_a_long_value_is_cut_short_for_the_trace():
    result, read = condition("size(ctx.items) == 5000", scope(items=list(range(5000))))
    assert result and len(json.dumps(read)) < 300


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("ctx.order.body.total", None),
        ("event.a.b == null", True),
        ("ctx.items[5].name", None),
        ("ctx.items.map(item, item.name)", ["a", None]),
        ("ctx.prices[ctx.tier]", None),
        ("ctx.prices[string(trigger.id)]", 70),
        ("ctx.prices[trigger.id]", 70),
        ("ctx.tier == 'vip' ? 'yes' : null", None),
        ("ctx.客户 + ctx['客户']", "张张"),
        ("'ctx.tier }} ' + ctx.tier", "ctx.tier }} basic"),
        ("{'b': {'a': 1}}", {"b": {"a": 1}}),
        ("ctx.tier.upperAscii()", "BASIC"),
        ("trigger.id < 7.5", True),
        ("size('你好')", 2),
        ("['a'].exists(type, type(type) == string)", True),
        ("[[1, 2]].map(x, x.map(x, x + 1) + x)", [[2, 3, 1, 2]]),
    ],
)
def test_reading_values(source, expected):
    given = {"items": [{"name": "a"}, {}], "prices": {"7": 70}, "tier": "basic", "客户": "张", "event": {}}
    assert value(source, **given) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("at(startedAt, 2, '9:30')", "2027-03-03T09:30:00+08:00"),
        ("time('2027/3/5 8:00') - span('1d12h')", "2027-03-03T20:00:00+08:00"),
        ("time(1803866400)", "2027-03-01T10:00:00+08:00"),
        ("strftime(now, '%m月%d日 %H:%M')", "03月01日 11:00"),
        ("now - startedAt", "1h"),
        ("['2027-03-02'].map(x, time(x)).filter(t, t > now)[0]", "2027-03-02T00:00:00+08:00"),
    ],
)
def test_times_are_in_the_workspaces_zone(source, expected):
    assert value(source) == expected


def test_at_counts_calendar_days_over_a_change_of_the_clocks():
    assert value("at('2027-03-13 09:00', 1, '09:00')", zone="America/New_York") == "2027-03-14T09:00:00-04:00"


def test_until_takes_a_time_or_anything_that_time_reads():
    assert moment("now + span('1h')", scope()) == MONDAY_TEN + 2 * HOUR
    assert moment("${{ ctx.at }}", scope(at="2027年3月1日 10:00")) == MONDAY_TEN
    assert moment("ctx.at", scope(at=value("startedAt"))) == MONDAY_TEN
    with pytest.raises(ExpressionError, match="null"):
        moment("ctx.at", scope())


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("ctx.missing", "true or false, not null"),
        ("ctx.n", "true or false"),
        ("ctx.missing < 1", "null here: ctx.missing"),
        ("ctx.n * 0.9 > 1", r"double\(x\) \* 0.9"),
        ("has(ctx.n)", "!= null"),
        ("ctx.n = 1", "write =="),
        ("ctx.n > 1 and true", "write &&"),
        ("ctx.n ＞ 1", "full-width"),
        ("triger.id == 1", "did you mean trigger"),
        ("event.x == 1", "no event here"),
        ("now - startedAt > duration('3d')", r"span\('3d'\)"),
        ("ctx.missing.all(x, true)", "a loop does not work on null: test"),
        ("ctx.n / 0 == 1", "divide by zero"),
        ("ctx.many.all(a, ctx.many.all(b, true))", "limit"),
    ],
)
def test_a_condition_that_cannot_be_evaluated_is_an_error_and_never_false(source, advice):
    with pytest.raises(ExpressionError, match=advice):
        condition(source, scope(n=42, many=list(range(200))))


@pytest.mark.parametrize(
    "source",
    [
        "ctx.spent > ctx.threshold",
        "ctx.spent <= '580'",
        "true && (ctx.spent) + '' >= ctx.threshold == true",
        "[ctx.spent].exists(x, x < ctx.threshold)",
        "' -1e3' < '１，２００.50'",
    ],
)
def test_ordering_two_numbers_that_are_text_is_an_error_that_names_the_fix(source):
    with pytest.raises(ExpressionError, match=r"double\(x\)"):
        condition(source, scope(spent="9.00", threshold="580.00"))


def test_other_texts_are_ordered_by_letter():
    assert value("['2027-03-01' < '2027-03-02', '9' < 'a', double('9.00') > double('580.00')]") == [True, True, False]


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("ctx.r.body.blocked == true", "ctx.r.body is text, .* no field blocked: .*responseType: json"),
        ("ctx.r.body.blocked", "ctx.r.body is text"),
        ("ctx.r.body[0] == null", "ctx.r.body is text"),
        ("ctx.r.body[ctx.name] == true", "is text"),
        ("[ctx.r].exists(r, r.body.blocked == true)", "is text"),
        ("ctx.r.status.code == 200", "ctx.r.status is a whole number"),
        ("ctx.items.length == 0", "ctx.items is a list, .* no field length"),
    ],
)
def test_a_field_of_a_value_that_has_no_fields_is_an_error(source, advice):
    with pytest.raises(ExpressionError, match=advice):
        condition(source, scope(r={"status": 200, "body": '{"blocked":true}'}, name="blocked", items=[1]))


def test_a_field_of_text_is_no_error_where_it_is_not_needed():
    given = {"r": {"status": 500, "body": "Internal Server Error"}, "none": [], "blank": ""}
    assert value("ctx.r.status == 200 && ctx.r.body.blocked == true", **given) is False
    assert value("type(ctx.r.body) == map ? ctx.r.body.items.map(x, x) : []", **given) == []
    assert value("[ctx.none.name, ctx.blank.name]", **given) == [None, None]


@pytest.mark.parametrize("source", ["'VIP' in null", "'VIP' in ctx.tags", "'VIP' in ctx.text"])
def test_in_says_what_it_needs(source):
    with pytest.raises(ExpressionError, match="in needs a list or a map"):
        condition(source, scope(text="VIP"))


def test_default_replaces_only_null_and_what_is_empty():
    given = {"items": [None, "", [], {}, 0, False, "小明", [None]]}
    assert value("ctx.items.map(x, default(x, '朋友'))", **given) == [*["朋友"] * 4, 0, False, "小明", [None]]
    assert value("default(customer.name, '朋友') + '你好'") == "朋友你好"
    assert value("default(ctx.due, now) + span('1h')") == "2027-03-01T12:00:00+08:00"


@pytest.mark.parametrize(
    ("date", "today", "expected"),
    [
        ("1990-03-01", "2027-03-01 00:00", True),
        ("1990年3月1日", "2027-03-01 23:59", True),
        ("1990-03-01", "2027-02-28 23:59", False),
        ("1990-02-28T16:00:00Z", "2027-03-01 10:00", True),
        (77385600000, "2027-06-15 10:00", True),
        (2217600000, "2027-01-27 10:00", True),
        ("1992-02-29", "2027-02-28 10:00", True),
        ("1992-02-29", "2027-03-01 10:00", False),
        ("1992-02-29", "2028-02-28 10:00", False),
        ("1992-02-29", "2028-02-29 10:00", True),
        (None, "2027-03-01 10:00", False),
        ("", "2027-03-01 10:00", False),
    ],
)
def test_an_anniversary_is_a_day_in_the_workspaces_zone(date, today, expected):
    given = replace(scope(date=date), now=moment("ctx.today", scope(today=today)))
    assert condition("anniversary(ctx.date)", given)[0] is expected
    assert condition("[ctx.date].exists(date, anniversary(date))", given)[0] is expected


OLD_RESULTS = {
    "'9.00' > ctx.threshold": True,
    "ctx.text.blocked": None,
    "[ctx.text].map(x, x.blocked)": [None],
    "strftime(77385600000, '%Y')": "4422",
    "size(ctx.large.replace('x', ctx.large))": 36_000_000,
    "[ctx.large].map(x, x.replace('x', x.substring(5800)))": ["x" * 1_200_000],
    "[1].map(x, type(x)) == [int]": True,
}


def replayed(asked, answer):
    given = scope(threshold="580.00", text="{}", large="x" * 6000, born=77385600000)
    return replace(given, patched=lambda change: asked.append(change) or answer)


@pytest.mark.parametrize("source", OLD_RESULTS)
def test_a_replay_of_an_older_history_keeps_its_result(source):
    asked, text = [], "${{ " + source + " }}"
    assert render(text, replayed(asked, False)) == OLD_RESULTS[source]
    with suppress(ExpressionError):
        assert render(text, replayed(asked, True)) != OLD_RESULTS[source]
    assert asked == ["safer-expressions"] * 2


def test_a_replay_keeps_the_result_of_a_condition_and_the_time_of_an_until():
    assert condition("ctx.text.blocked == true", replayed([], False)) == (False, {"ctx.text.blocked": None})
    assert moment("ctx.born", replayed([], False)) == 77385600000 * 1000
    assert moment("ctx.born", replayed([], True)) == 77385600000


@pytest.mark.parametrize(
    "source",
    ["'a' < ctx.threshold", "false && ctx.text.blocked", "time(1803866400000)", "ctx.large.replace('x', 'y')", "1 / 0"],
)
def test_no_patch_is_asked_for_where_the_result_is_as_it_was(source):
    asked = []
    with suppress(ExpressionError):
        render("${{ " + source + " }}", replayed(asked, True))
    assert asked == []


def test_inserts_in_text():
    text = "${{ 99.0 }} ${{ 99.0 * 0.9 }} ${{ ctx.ok }} ${{ [1, 'a'] }} ${{ 0.00001 }} {{ x }}"
    assert render({"a": [text]}, scope(ok=True)) == {"a": ['99 89.1 true [1,"a"] 0.00001 {{ x }}']}


@pytest.mark.parametrize("text", ["hi ${{ ctx.name }}", "${{ 1.0 / 0.0 }}", "${{ b'a' }}", "${{ 1", "${{ }}"])
def test_what_cannot_be_written_is_an_error(text):
    with pytest.raises(ExpressionError):
        render(text, scope())


def test_an_inserted_value_is_not_evaluated_again_and_a_key_is_literal():
    assert render({"${{ 1 }}": "a ${{ ctx.x }}"}, scope(x="${{ 2 }}")) == {"${{ 1 }}": "a ${{ 2 }}"}


def test_a_result_shares_nothing_with_the_context():
    order = {"items": [1]}
    value("ctx.order", order=order)["items"].append(2)
    assert order == {"items": [1]}


def test_a_nul_and_a_very_long_id_are_not_cut():
    assert value("ctx.text + '!'", text="a\0退订") == "a\0退订!"
    assert value(r"ctx.text.contains('\x00退订')", text="a\0退订") is True
    assert value("ctx.id", id=2**70) == 2**70
    assert value("ctx.a != null && ctx.a != ctx.b", a=2**70, b=2**70 + 1) is True


def test_maps_are_walked_in_key_order():
    letters = dict.fromkeys("qwertyuiop", 1)
    assert value("ctx.m.map(k, k)", m=letters) == sorted(letters)
    assert list(value("[ctx.m][0]", m=letters)) == list(value("ctx.m", m=letters)) == sorted(letters)


@pytest.mark.parametrize(
    ("url", "inserted"),
    [
        ("/orders/${{ ctx.x }}/items", ".."),
        ("/orders/.${{ ctx.x }}", "."),
        ("/${{ ctx.x }}/other.example", ""),
        ("https://crm.example${{ ctx.x }}/a", ".other.example"),
        ("https://${{ ctx.x }}/a", "other.example"),
        ("${{ ctx.x }}/a", "https://other.example"),
    ],
)
def test_an_insert_cannot_steer_a_url_elsewhere(url, inserted):
    with pytest.raises(ExpressionError):
        render(url, scope(x=inserted), url=True)


def test_a_url_that_is_one_insert_is_the_whole_url():
    assert render("${{ ctx.x }}", scope(x="https://a.example/b?c"), url=True) == "https://a.example/b?c"


@seeded
@given(texts.filter(lambda text: text not in ("", ".", "..")))
def test_any_text_stays_one_value_in_a_url(text):
    parts = urlsplit(render("https://crm.example/a/${{ ctx.x }}?q=${{ ctx.x }}", scope(x=text), url=True))
    assert (parts.netloc, parts.fragment, parse_qs(parts.query)) == ("crm.example", "", {"q": [text]})
    assert [unquote(segment) for segment in parts.path.split("/")] == ["", "a", text]


@seeded
@given(values)
def test_any_json_value_passes_through_unchanged(data):
    assert value("ctx.x", x=data) == data
    assert value("[ctx.x][0]", x=data) == data
    assert value("ctx.x == ctx.y", x=data, y=json.loads(json.dumps(data, sort_keys=True))) is True


PIECES = (
    "ctx.x ctx now null 1 2.5 'a' ' ( ) [ ] { } . , : ? + * / == < && ! in .a .map(k, size( time( span( at( 客 $ \\"
)


@settings(seeded, max_examples=600)
@given(st.lists(st.sampled_from(PIECES.split()), max_size=8), values)
def test_any_source_gives_json_or_an_expression_error(pieces, data):
    with suppress(ExpressionError):
        json.dumps(value(" ".join(pieces), x=data), allow_nan=False)


LEAVES = "ctx.x ctx.y ctx.x.a x y 1 2 2.5 'a' 'a,b' '7' null true false now [1,2] ['a','b'] {'a':1}"
FORMS = [
    *(f"% {sign} %" for sign in ("+", "/", "<", ">=", "==", "in", "&&", "||")),
    *(f"dyn(%).{loop}({item}, %)" for loop in ("map", "filter", "all", "exists", "exists_one") for item in "xy"),
    *(f"%.{method}(%)" for method in ("contains", "split", "indexOf", "matches", "join")),
    *("dyn(%)", "!%", "[%, %]", "{'a': %}", "%[%]", "%.a", "size(%)", "% ? % : %", "%.replace(%, %)"),
    *("%.map(x, %, %)", "'[%s]'.format([%])".replace("%s", "\\x25s"), "strings.quote(%)", "matches(%, %)"),
]


def random_source(dice, depth):
    if depth == 0 or dice.random() < 0.2:
        return dice.choice(LEAVES.split())
    first, *rest = dice.choice(FORMS).split("%")
    return first + "".join(random_source(dice, depth - 1) + text for text in rest)


def test_metering_changes_no_result():
    """A replay must get what the library alone gave, unless it is asked about the patch."""
    dice, compared = random.Random(1), 0
    for _ in range(4000):
        text, asked = "${{ " + random_source(dice, 3) + " }}", []
        given = scope(x=dice.choice([{"a": [1, "a"]}, [0, 1], "a"]), y=dice.choice([None, 1, "b", ["a"], True]))
        given = replace(given, patched=lambda change, asked=asked: asked.append(change) or True)
        new = old = "failed"
        with suppress(ExpressionError):
            new = render(text, given)
        with suppress(ExpressionError):
            old = _rendered(text, Evaluation(given, old_rules=True), url=False)
        assert asked or json.dumps(new) == json.dumps(old), text
        compared += new != "failed"
    assert compared > 600


def test_threads_in_different_zones_do_not_disturb_each_other():
    zones = ["UTC", "Asia/Shanghai"] * 200
    with ThreadPoolExecutor(4) as pool:
        hours = list(pool.map(lambda zone: value("strftime(now, '%H')", zone=zone), zones))
    assert hours == ["03", "11"] * 200


def test_the_library_is_loaded_only_when_an_expression_needs_it():
    script = "import sys, genjin.expressions; sys.exit('cel_expr_python' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
