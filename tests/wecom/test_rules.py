"""WeCom's error codes, and its limits on arguments. None of these needs a server."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.wecom.errcodes import NeedsAdmin, error_of, token_error_of
from genjin.actions.wecom import ASK_APPROVAL, SEND_TEXT
from genjin.errors import PermanentError, RetryableError
from tests.language.samples import load, problems, steps

EMPLOYEE = {"employeeId": "li"}


@pytest.mark.parametrize(
    ("code", "kind", "words"),
    [
        (45035, RetryableError, "same record"),
        (45036, RetryableError, "slow"),
        (60030, NeedsAdmin, "visible range"),
        (43012, NeedsAdmin, "callback"),
        (45031, NeedsAdmin, "reset"),
        (60031, NeedsAdmin, "barred"),
        (610024, NeedsAdmin, "documents"),
        (95003, NeedsAdmin, "verify"),
        (40201, PermanentError, "spam"),
        (40205, PermanentError, "WeChat"),
        (90206, PermanentError, "mini program"),
        (90207, PermanentError, "appid"),
        (90208, PermanentError, "mini program"),
        (93001, PermanentError, "robot"),
        (40096, PermanentError, "visible range"),
        (60111, PermanentError, "visible range"),
        (95018, PermanentError, "48 hours"),
    ],
)
def test_an_error_code_has_its_kind_and_its_advice(code, kind, words):
    error = error_of(code)
    assert type(error) is kind and words in error.message


def test_a_refused_secret_may_mean_a_disabled_app():
    assert "disabled" in token_error_of(40001, None).message


@pytest.mark.parametrize(
    ("name", "most", "written"), [("title", 36, "{}"), ("text", 160, "{}"), ("options", 10, "[好, {}]")]
)
def test_check_refuses_what_cannot_fit_on_a_card_but_a_published_flow_goes_on(name, most, written):
    def flow(text):
        given = {"title": "批吗", "options": "[好]", name: written.format(f'"{text}"')}
        arguments = ", ".join(f"{key}: {value}" for key, value in given.items())
        return steps(f"{{id: a, action: askApproval, timeout: 1d, with: {{{arguments}}}}}")

    load(flow("字" * most + "${{ trigger.state }}"))
    for text in ("字" * (most + 1), "字" * (most + 1) + "${{ trigger.state }}"):
        (problem,) = problems(flow(text))
        assert f"limit of {most}" in problem
    too_long = ["字" * (most + 1)] if name == "options" else "字" * (most + 1)
    assert getattr(ASK_APPROVAL.read({"title": "批吗", "options": ["好"], name: too_long}, EMPLOYEE), name) == too_long


words = st.text("长短 ab", min_size=1, max_size=200).filter(str.strip)


@given(words, words, st.lists(words, min_size=1, max_size=6, unique=True))
def test_any_card_fits_and_its_buttons_can_be_told_apart(title, text, options):
    card = ASK_APPROVAL.read({"title": title, "text": text, "options": options}, EMPLOYEE).card
    assert len(card.title) <= 36 and len(card.text) <= 160 and max(map(len, card.labels.values())) <= 10
    assert list(card.labels) == options and len(set(card.labels.values())) == len(options)


def test_a_link_through_customer_service_needs_a_picture():
    link = '{title: 官网, url: "https://example.com"%s}'
    step = "{id: a, action: sendText, with: {via: kf, attachments: [{link: %s}]}}"
    load(steps(step % (link % ', picurl: "https://example.com/a.png"')))
    assert "picurl" in problems(steps(step % (link % "")))[0]


def test_a_group_in_the_trigger_is_no_recipient_and_the_message_says_what_to_write():
    with pytest.raises(PermanentError, match=r"groupId is never taken from the trigger.*\$\{\{ trigger.groupId \}\}"):
        SEND_TEXT.read({"text": "大家好"}, {"groupId": "g1"})
