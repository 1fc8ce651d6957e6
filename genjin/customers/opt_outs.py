"""Whether a customer wants messages. Their latest choice counts, in whatever order the choices arrive."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

from genjin.durations import SECOND
from genjin.events import CUSTOMER, EMPLOYEE, Event, Source, key_text
from genjin.jsondata import digest

OPTED_OUT, OPTED_IN = "customer.optedOut", "customer.optedIn"
DEFAULT_OPT_OUT_WORDS = ("TD", "退订")
DEFAULT_OPT_OUT_TAG = "退订"

_REPLIED = "customer.replied"
_LONGEST_REPLY = 200


@dataclass(frozen=True, slots=True, kw_only=True)
class Choice:
    """One opt-out or opt-in."""

    customer: str
    opts_out: bool
    at: int
    event_id: str


def is_opted_out(last_out: int | None, last_in: int | None) -> bool:
    """Of two choices at the same moment, the opt-out counts."""
    return last_out is not None and (last_in is None or last_out >= last_in)


def choice_in(event: Event) -> Choice | None:
    """`event` has the times that the inbox gives it. A row of an enrolment is nobody's choice."""
    if event.type not in (OPTED_OUT, OPTED_IN) or event.only_flow:
        return None
    if not (customer := key_text(event.data.get(CUSTOMER))):
        return None
    opts_out, at = event.type == OPTED_OUT, event.time
    if opts_out and at % SECOND == 0:
        # WeCom gives whole seconds, so the opt-out may have come after an opt-in of that same second.
        at = max(at, min(at + SECOND - 1, event.stored))
    return Choice(customer=customer, opts_out=opts_out, at=at, event_id=event.id)


def plain_word(text: str) -> str:
    """Without its letter case and width, and without the spaces and punctuation around it."""
    letters = unicodedata.normalize("NFKC", text).casefold()
    around = "".join(letter for letter in set(letters) if unicodedata.category(letter)[0] in "PZC")
    return letters.strip(around)


def opt_out_by_reply(reply: Event, words: Collection[str]) -> Event | None:
    """The event that genjin raises for a reply which is only one of the words."""
    if reply.type != _REPLIED or reply.only_flow or not key_text(reply.data.get(CUSTOMER)):
        return None
    text = key_text(reply.data.get("text"))
    if not text or len(text) > _LONGEST_REPLY or plain_word(text) not in map(plain_word, words):
        return None
    # With `employeeId`, the event would not reach the customer's instances under other employees.
    about = {"employee": reply.data.get(EMPLOYEE), "openKfId": reply.data.get("openKfId")}
    return Event(
        id=digest(OPTED_OUT, reply.id),
        type=OPTED_OUT,
        time=reply.time,
        data={CUSTOMER: reply.data[CUSTOMER], "by": "reply"} | {name: value for name, value in about.items() if value},
        source=reply.source,
        stored=reply.stored,
        dated=reply.dated,
        causes=reply.causes,
    )


def opt_out_by_tag(customer: str, employee: str, *, untagged_at: int, now: int, source: Source) -> Event:
    """`untagged_at` is when the contact was last seen without the tag. Whoever sees it next makes the same id."""
    return Event(
        id=digest(OPTED_OUT, customer, employee.lower(), untagged_at),
        type=OPTED_OUT,
        time=now,
        data={CUSTOMER: customer, "by": "tag", "employee": employee},
        source=source,
        stored=now,
    )
