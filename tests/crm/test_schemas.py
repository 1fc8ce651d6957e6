"""`python -m tests.crm.test_schemas` writes the published schemas again."""

import json
import re
from datetime import UTC
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from genjin.crm.messages import JOB_TYPES, Job, parse_message, result_message
from genjin.crm.schemas import schemas

DOCS = Path(__file__).parents[2] / "docs"
PUBLISHED = DOCS / "schemas" / "messages"


def published():
    return {path.stem: json.loads(path.read_text(encoding="utf-8")) for path in PUBLISHED.glob("*.json")}


def examples():
    text = (DOCS / "crm" / "crm.md").read_text(encoding="utf-8")
    return [json.loads(block) for block in re.findall(r"```json\n(.*?)```", text, re.DOTALL)]


def parse(message):
    return parse_message(json.dumps(message).encode(), default_id="1", now=0, zone_of=lambda _: UTC)


def test_the_published_schemas_are_current():
    assert published() == schemas(), __doc__


def test_the_manual_has_an_example_of_each_event_that_fits_both_its_schema_and_its_action():
    jobs = [example for example in examples() if example["type"] in JOB_TYPES]
    assert {example["type"] for example in jobs} == set(JOB_TYPES)
    for example in jobs:
        Draft202012Validator(published()[example["type"]]).validate(example)
        job = parse(example)
        assert isinstance(job, Job)
        assert not job.unknown_keys
        JOB_TYPES[job.type].read(job.arguments, {})


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("addParticipant", {"model": "deal"}),
        ("createObject", {"model": "lead", "objectData": {}}),
        ("requestUrl", {"url": "https://example.com", "bodyType": "xml"}),
    ],
)
def test_a_schema_refuses_a_wrong_message(kind, data):
    assert not Draft202012Validator(published()[kind]).is_valid({"type": kind, "data": data})


@pytest.mark.parametrize("outcome", [{"result": {}}, {"error": {"kind": "permanent", "code": "c", "message": "m"}}])
def test_a_result_message_fits_its_schema(outcome):
    job = parse({"type": "requestUrl", "data": {"resultHandler": {"event": "e", "queue": "q", "data": {"n": 1}}}})
    Draft202012Validator(published()["result"]).validate(json.loads(result_message(job, **outcome).body))


if __name__ == "__main__":
    PUBLISHED.mkdir(parents=True, exist_ok=True)
    for name, schema in schemas().items():
        (PUBLISHED / f"{name}.json").write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
