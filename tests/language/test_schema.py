import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from genjin.language.schema import flow_schema
from genjin.language.yamlfile import read_yaml
from tests.language.samples import EVERY_KIND, THANK, steps

ROOT = Path(__file__).parents[2]
SHIPPED = [*ROOT.glob("examples/**/*.yaml"), *ROOT.glob("cli/templates/**/*.yaml")]


@pytest.fixture(scope="module")
def errors():
    Draft202012Validator.check_schema(schema := flow_schema())
    return lambda text: list(Draft202012Validator(schema).iter_errors(read_yaml(text, file="f").value))


def test_valid_flows_fit_the_schema(errors):
    for text in (EVERY_KIND, THANK, *(path.read_text("utf-8") for path in SHIPPED if ".test" not in path.name)):
        assert errors(text) == []


@pytest.mark.parametrize(
    "step",
    [
        "{id: a, dealy: 1d}",
        "{id: a, action: sendTxt}",
        "{id: a, action: sendText, with: {txt: hi}}",
        "{id: a, action: sendText, with: {text: hi, via: post}}",
        "{id: a, waitFor: [{on: a.b}]}",
    ],
)
def test_an_editor_can_mark_a_mistake(errors, step):
    assert errors(steps(step))


def test_the_schema_in_the_docs_is_current():
    published = json.loads((ROOT / "docs/schemas/flow.schema.json").read_text("utf-8"))
    assert published == flow_schema(), (
        "write it again: python -m genjin.language.schema > docs/schemas/flow.schema.json"
    )
