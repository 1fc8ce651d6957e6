from genjin.expressions.reads import EVERY_FIELD, reads
from tests.language.samples import EVERY_KIND, load, steps


def test_an_expression_reads_the_top_level_fields_of_its_roots():
    source = "customer.attributes.birthday != null && 'VIP' in customer.tags && now > time(ctx['due'])"
    expected = {"customer": {"attributes", "tags"}, "now": {EVERY_FIELD}, "ctx": {"due"}}
    assert reads(source, expression=True) == reads("${{ " + source + " }}", expression=True) == expected
    assert reads(None, expression=True) == {}


def test_a_computed_key_may_read_any_field():
    assert reads("${{ customer[ctx.field] }}") == {"customer": {EVERY_FIELD}, "ctx": {"field"}}


def test_plain_text_and_the_items_of_a_loop_read_nothing():
    assert reads({"with": {"when": "customer.name", "text": "${{ [1].map(employee, employee.id) }}"}}) == {}


def test_a_step_reads_its_condition_its_values_and_its_cases():
    flow = load(EVERY_KIND)
    assert reads(flow.by_id["thanks"]) == {"ctx": {"paid"}, "trigger": {"name"}}
    assert reads(flow.by_id["size"]) == {"ctx": {"order"}}
    assert reads(flow.by_id["morning"]) == {"ctx": {"due"}}
    assert reads(flow.by_id["arm"]) == {}
    assert reads(flow.trigger) == {"event": {"total"}}
    assert reads(flow) == reads(flow.to_json())


def test_a_parallel_step_reads_what_its_branches_read_whatever_they_are_called():
    flow = load(steps("{id: p, parallel: {set: [{id: a, when: customer.optedOut, delay: 1d}]}}"))
    assert reads(flow.by_id["p"]) == {"customer": {"optedOut"}}


def test_a_step_is_examined_once():
    step = load(EVERY_KIND).by_id["thanks"]
    assert reads(step) is reads(step)
