"""A flow's raw body holds no secret, and a customer's text cannot change its structure."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genjin.expressions import Scope, render
from tests.crm.test_stored_flows import problems

MANUAL = (Path(__file__).parents[2] / "docs" / "crm" / "crm.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["body", "paramsRaw"])
@pytest.mark.parametrize(
    "text",
    [
        "<order><note>${{ trigger.text }}</note></order>",
        '{"note": "${{ trigger.text }}"}',
        "${{ trigger.a }}${{ trigger.b }}",
        "${{ '<note>' + trigger.text + '</note>' }}",
        """${{ '{"note": "' + default(trigger.text, '') + '"}' }}""",
        "${{ '<note>%s</note>'.format([trigger.text]) }}",
    ],
)
def test_a_value_cannot_be_put_inside_raw_text(name, text):
    assert f"{name} could change its structure" in problems(method="POST", **{name: text})


@pytest.mark.parametrize(
    "body",
    [
        "<ping/>",
        "${{ trigger.xml }}",
        "${{ trigger.ok ? '<yes/>' : '<no/>' }}",
        "${{ 'Dear ' + trigger.name }}",
        "<login><password/><token></token><tokens>2</tokens></login>",
    ],
)
def test_a_fixed_body_or_one_whole_value_is_fine(body):
    assert problems(method="POST", body=body) == ""


@pytest.mark.parametrize(
    "body",
    [
        '{"api_key": "s3cret"}',
        "<login><password>s3cret</password></login>",
        '<wsse:Password Type="text">\n  s3cret\n</wsse:Password>',
        "<Token><![CDATA[s3cret]]></Token>",
        "<login user='li' password='s3cret'/>",
        "${{ '<a><token>s3cret</token>' + trigger.text.replace('<', '&lt;') + '</a>' }}",
        "user=li&client_secret=s3cret",
    ],
)
def test_a_secret_in_a_body_is_refused_and_not_repeated(body):
    found = problems(method="POST", body=body)
    assert ("Temporal's history" in found, "s3cret" in found) == (True, False)


@given(st.text("<>&'\"/a张;]![", max_size=12))
def test_the_manuals_way_to_put_text_in_xml_passes_the_check_and_keeps_the_structure(text):
    body = " ".join(re.search(r"  body: >-\n(.*?)```", MANUAL, re.DOTALL)[1].split())
    assert problems(method="POST", body=body) == ""
    scope = Scope(ctx={}, trigger={"text": text}, event=None, started_at=0, now=0, zone="UTC")
    [note] = ElementTree.fromstring(render(body, scope))
    assert (note.text or "", len(note)) == (text, 0)
