import copy
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genjin.check import InvalidFlow, load_flow, load_flows
from genjin.language.definition import Flow
from genjin.language.outline import leaves
from genjin.language.yamlfile import read_yaml
from tests.language.samples import EVERY_KIND, HEAD, THANK, load, problems, steps

WAIT = "{id: w, delay: 1d}"
BY_ORDER = "trigger: {on: order.placed, instanceKey: orderId, reenter: never}\n"


def request(arguments):
    return steps(f"{{id: a, action: requestUrl, with: {{{arguments}}}}}")


def test_a_flow_with_every_kind_of_step_passes_and_survives_storage():
    flow = load(EVERY_KIND)
    assert Flow.model_validate(json.loads(json.dumps(flow.to_json()))).fingerprint() == flow.fingerprint()


@pytest.mark.parametrize("file", ["flows/新客.yaml", r"C:\flows\新客.YML", "新客"])
def test_the_default_name_is_the_files(file):
    assert load_flow(steps(WAIT), file=file, others={}).name == "新客"


def test_a_flow_saved_on_windows_is_the_same_flow():
    assert load("\ufeff" + EVERY_KIND.replace("\n", "\r\n")).fingerprint() == load(EVERY_KIND).fingerprint()


MISTAKES = {
    "4: onTimout is not a known key here: did you mean onTimeout?": steps(
        "{id: a, delay: 1d, onTimout: b, next: end}", "{id: b, delay: 1d}"
    ),
    "4: dealy is not a kind of step: did you mean delay?": steps("{id: a, dealy: 1d}"),
    "4: a step cannot be both action and delay": steps("{id: a, delay: 1d, action: getCustomer}"),
    "5: a full-width colon": steps(WAIT, "id：b"),
    "1: `void` is required": steps(WAIT, head=BY_ORDER),
    "4: when is empty": steps("{id: a, delay: 1d, when: }"),
    "4: timeout is missing": steps("{id: a, waitFor: [{on: a.b}]}"),
    "5: two steps have the id w": steps(WAIT, "{id: p, parallel: {x: [{id: w, delay: 1d}]}}"),
    "4: there is no step nudg: did you mean nudge?": steps("{id: a, delay: 1d, next: nudg}", "{id: nudge, delay: 1d}"),
    "5: w is in another list of steps": steps(WAIT, "{id: p, parallel: {x: [{id: b, delay: 1d, next: w}]}}"),
    "5: the step w is unreachable": steps("{id: a, switch: [{next: end}]}", WAIT),
    "5: the loop a -> b -> a has no wait:": steps("{id: a, set: {n: 1}}", "{id: b, action: getCustomer, next: a}"),
    "4: the loop a -> a has no wait:": steps("{id: a, action: getCustomer, onError: a}"),
    "4: the loop z -> z has no wait:": steps("{id: z, delay: 0s, next: z}"),
    "4: the loop c -> c has no wait:": steps("{id: c, call: thank, next: c}"),
    "4: the loop p -> p has no wait:": steps(
        "{id: p, next: p, join: any, parallel: {x: [{id: a, delay: 1d}], y: [{id: b, set: {n: 1}}]}}"
    ),
    "4: the loop a -> b -> a has no wait when a is skipped": steps(
        "{id: a, when: ctx.n > 1, delay: 1d}", "{id: b, set: {n: 1}, next: a}"
    ),
    "4: sendTxt is not a known action: did you mean sendText?": steps("{id: a, action: sendTxt}"),
    "4: dialogHook is for CRM jobs": steps("{id: a, action: dialogHook}"),
    "4: notifyRobot: txt is not a known key here: did you mean text?": steps(
        '{id: a, action: notifyRobot, with: {txt: "${{ trigger.state }}"}}'
    ),
    "4: sendText: give text": steps("{id: a, action: sendText}"),
    "4: sendText: text is 4002 bytes, over WeCom's limit of 4000": steps(
        '{id: a, action: sendText, with: {text: "${{ trigger.state }}' + "长" * 1334 + '"}}'
    ),
    "4: getCustomer cannot be confirmed": steps("{id: a, action: getCustomer, await: confirmed, timeout: 1h}"),
    "4: ctx.repleid is not declared: did you mean replied?": steps("{id: a, when: ctx.repleid, set: {replied: true}}"),
    "4: ctx.error is not declared": steps('{id: a, set: {why: "${{ ctx.error.code }}"}}'),
    "3: ctx.b has no value yet": steps(WAIT, head=HEAD + 'context: {a: "${{ ctx.b }}", b: 1}\n'),
    "4: event.text is read outside a rule": steps("{id: a, when: event.text == 'x', delay: 1d}"),
    "2: event.x is read outside a rule": steps(WAIT, head=BY_ORDER + "void: [{when: event.x == 1}]\n"),
    "4: trigger.transfered is not a field of friend.added": steps("{id: a, when: trigger.transfered, delay: 1d}"),
    "4: customer.nmae is not a field of the customer's record: did you mean name?": steps(
        "{id: a, when: customer.nmae != null, delay: 1d}"
    ),
    "4: employee.tags is not a field of the employee's record: write one of id, name": steps(
        '{id: a, set: {n: "${{ employee.tags }}"}}'
    ),
    "4: `has(trigger.state)`: has() is not available": steps("{id: a, when: has(trigger.state), delay: 1d}"),
    "4: `trigger.state >= '09'`: '09' is text, which is ordered by letter": steps(
        "{id: a, when: trigger.state >= '09', delay: 1d}"
    ),
    "4: `anniversary('2027/2/29')`: '2027/2/29' does not exist": steps(
        "{id: a, when: anniversary('2027/2/29'), delay: 1d}"
    ),
    "4: `now`: a condition gives true or false": steps("{id: a, when: now, delay: 1d}"),
    "4: until takes an expression: write time('2027-03-01')": steps("{id: a, until: 2027-03-01, late: 1h}"),
    "4: `at(now, 1, '25:00')`: '25:00' is not a time of day": steps(
        "{id: a, until: \"at(now, 1, '25:00')\", late: 1h}"
    ),
    "4: a ${{ is never closed": steps('{id: a, set: {n: "${{ 1 }"}}'),
    "2: the rule can never match, since friend.removed": steps(WAIT, head=BY_ORDER + "void: [{on: friend.removed}]\n"),
    "4: the rule can never match, since the trigger carries no orderId": steps(
        "{id: a, timeout: 1d, waitFor: [{on: order.paid, match: orderId}]}"
    ),
    "1: friend.added carries no orderId": steps(WAIT, head=HEAD.replace("employeeId", "orderId")),
    "1: friend.add is almost the name": steps(WAIT, head=HEAD.replace("added", "add")),
    "4: there is no flow thanks: did you mean thank?": steps("{id: a, call: thanks}"),
    "4: thank has no ctx.nmae: did you mean name?": steps("{id: a, call: thank, with: {nmae: x}}"),
    "4: the number does not fit in 64 bits": steps(f"{{id: a, set: {{n: {2**63}}}}}"),
    "4: a key holds a NUL": steps(r'{id: a, set: {n: {"a\0": 1}}}'),
    "4: an inserted value cannot be part of a URL's host": request('url: "https://${{ trigger.state }}/a"'),
    "4: a value inserted in the text of paramsRaw": request(
        """url: https://a.example, method: POST, paramsRaw: '{"n": ${{ trigger.state }}}'"""
    ),
    "4: won is not an event type": steps("{id: a, action: emit, with: {type: won}}"),
    "4: the url does not start with http": request("url: /orders"),
    "3: the flow is over the limit of 500 steps": steps(*(f"{{id: s{n}, delay: 1d}}" for n in range(501))),
}


@pytest.mark.parametrize("expected", MISTAKES)
def test_one_mistake_gives_one_problem_on_its_line(expected):
    [found] = problems(MISTAKES[expected])
    assert found.startswith(expected)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("{{ trigger.state }}", "trigger.state"),
        ("${ trigger.state }", "trigger.state"),
        ("{trigger.state}", "trigger.state"),
        ("$ {{trigger.state}}", "trigger.state"),
        ("＄｛｛ trigger.state ｝｝", "trigger.state"),
        ("${{ 1 }} and {{ default(trigger.state, 'x') }}", "default(trigger.state, 'x')"),
        ("{{ name }}", "ctx.name"),
        ("${客户名}", "ctx.客户名"),
    ],
)
def test_an_insert_in_another_languages_syntax_is_named(written, meant):
    [found] = problems(steps(json.dumps({"id": "a", "action": "sendText", "with": {"text": f"你好 {written}"}})))
    assert found.startswith("4: ")
    assert f"would be used as it is written: write ${{{{ {meant} }}}}" in found


@pytest.mark.parametrize(
    "text",
    [
        steps('{id: a, set: {n: "{{ trigger.state }}"}}'),
        steps(WAIT, head=HEAD + 'context: {n: ["${trigger.state}"]}\n'),
        request('url: "https://a.example/{{ trigger.state }}"'),
    ],
)
def test_such_an_insert_is_named_in_any_value(text):
    [found] = problems(text)
    assert "write ${{ trigger.state }}" in found


def test_every_mistake_is_reported_in_one_run():
    text = steps(
        "{id: a, delay: soon, when: ctx.nope}",
        "{id: b, action: sendText, await: confirmed, colour: red, with: {text: [1]}}",
        "{id: c, set: {n: 1}, next: nowhere}",
        head="trigger: {on: a.b, instanceKey: id}\n\n",
    )
    found = "\n".join(problems(text))
    for expected in (
        "reenter",
        "`void`",
        "'soon'",
        "ctx.nope",
        "colour",
        "`timeout`",
        "text should be text",
        "nowhere",
    ):
        assert expected in found


@pytest.mark.parametrize(
    "text",
    [
        steps("{id: 1, delay: 1d, next: 2}", "{id: 2, delay: 1d, next: 1}"),
        steps("{id: a, action: askApproval, timeout: 1h, onTimeout: a, with: {title: t, options: [yes, no]}}"),
        steps("{id: p, next: p, parallel: {x: [{id: a, delay: 1d}], y: [{id: b, set: {n: 1}}]}}"),
        steps("{id: a, action: getCustomer, onError: b}", '{id: b, set: {why: "${{ ctx.error.code }}"}}'),
        steps('{id: a, action: tag, with: {add: "${{ trigger.tags }}", remove: ["${{ trigger.old }}"]}}'),
        steps(WAIT, head=HEAD.replace("added", "readded")),
        request('url: https://a.example, method: POST, params: {sms: "${code} {{name}} {{event}}"}'),
        steps(
            """{id: a, action: sendText, with: {text: "{n} ${5} {} ${{ '{{' }} ctx.x }} {\\"a\\": {\\"b\\": 1}}"}}"""
        ),
        steps("{id: a, delay: 1d, when: \"trigger.state > '2027-03-01' && double('5') > 1.0\"}"),
        steps("{id: a, delay: 1d, when: \"'VIP' in customer.tags && customer.attributes.any == employee.name\"}"),
        steps('{id: a, delay: 1d, when: "trigger.all.exists(customer, customer.anything == 1)"}'),
        request('url: "${{ trigger.url }}", method: POST, paramsRaw: "${{ trigger.raw }}"'),
        request('url: "https://a.example/?token=${{ trigger.token }}&q=1", headers: {Idempotency-Key: abc}'),
        request('url: https://a.example, headers: {Authorization: "Bearer ${{ trigger.token }}"}'),
    ],
)
def test_what_only_resembles_a_mistake_passes(text):
    assert load(text).steps


@pytest.mark.parametrize(
    "text",
    [
        request("url: https://a.example, headers: {authorization: Bearer s3cret}"),
        request("url: https://a.example, headers: {X-Api-Key: s3cret}"),
        request('url: "https://me:s3cret@a.example/"'),
        request('url: "https://a.example/?a=1&access_token=s3cret"'),
        request("url: https://a.example, params: {key: s3cret}"),
        request("url: https://a.example, credentials: {client_email: a, private_key: s3cret}").replace(
            "requestUrl", "authorizedRequestUrl"
        ),
        "context: {t: s3cret}\n" + request('url: https://a.example, headers: {Authorization: "Bearer ${{ ctx.t }}"}'),
        steps('{id: a, action: notifyRobot, with: {text: hi, robot: "https://a.example/send?key=s3cret"}}'),
    ],
)
def test_a_secret_in_a_flow_is_refused_and_not_repeated(text):
    [found] = problems(text)
    assert "genjin.toml" in found
    assert "s3cret" not in found


def test_called_flows_come_first():
    loaded = load_flows({"order.yaml": EVERY_KIND, "thank.yaml": THANK}, others={})
    assert [(each.file, each.flow.name) for each in loaded] == [("thank.yaml", "thank"), ("order.yaml", "order")]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ({"a": "steps: [{id: s, call: b}]", "b": "steps: [{id: s, call: a}]"}, "calling b leads back to a"),
        ({"a": "steps: [{id: s, call: b}]", "b": steps(WAIT)}, "b has a trigger"),
        ({"a": THANK, "b": "flow: a\n" + THANK}, "a also holds the flow a"),
        ({"a": steps("{id: s, call: b}"), "b": "steps: ["}, r"\Ab:1: this is not valid YAML[^\n]*\Z"),
        (
            {
                "a": steps("{id: s, call: b}", head=BY_ORDER + "void: never\n"),
                "b": "void: [{on: group.left}]\n" + THANK,
            },
            "a:4: in b, the rule can never match",
        ),
    ],
)
def test_files_are_checked_against_each_other(texts, expected):
    with pytest.raises(InvalidFlow, match=expected):
        load_flows(texts, others={})


@pytest.mark.parametrize(
    "changed", [THANK.replace("name", "title"), HEAD + THANK, "void: [{on: group.left}]\n" + THANK]
)
def test_a_called_flow_cannot_change_so_that_a_published_caller_breaks(changed):
    published = {"f": load(EVERY_KIND), "thank": load_flow(THANK, file="thank", others={})}
    assert load_flows({"thank": THANK.replace("谢谢", "多谢")}, others=published)
    with pytest.raises(InvalidFlow, match="f calls this flow, and would no longer fit"):
        load_flows({"thank": changed}, others=published)


SOUND = read_yaml(EVERY_KIND, file="f").value
PLACES = list(dict.fromkeys(place[:length] for place, _ in leaves(SOUND) for length in range(1, len(place) + 1)))
ODD = [
    None,
    True,
    0,
    1.5,
    "",
    "end",
    "pay",
    "${{",
    "${{ ctx }}",
    [],
    [[]],
    [None],
    {},
    {"id": {}},
    [{"on": [1]}],
    "RENAME",
]


@settings(max_examples=200)
@given(st.lists(st.tuples(st.sampled_from(PLACES), st.sampled_from(ODD)), min_size=1, max_size=3))
def test_any_damage_gives_a_flow_or_located_problems(damage):
    value = copy.deepcopy(SOUND)
    for place, odd in damage:
        with suppress(LookupError, TypeError):
            holder = value
            for part in place[:-1]:
                holder = holder[part]
            if odd == "RENAME" and isinstance(holder, dict):
                holder[f"{place[-1]}s"] = holder.pop(place[-1])
            else:
                holder[place[-1]] = copy.deepcopy(odd)
    text = json.dumps(value, indent=1)
    try:
        load(text)
    except InvalidFlow as error:
        assert error.problems
        assert all(1 <= problem.line <= text.count("\n") + 1 for problem in error.problems)
