"""Which events reach an instance, and the match keys with which each finds the other in an index."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from genjin.events import CUSTOMER, Event, comparable, key_text
from genjin.identity import ref_of
from genjin.jsondata import JsonObject, digest
from genjin.language.definition import Definition

CARD_CLICKED = "card.clicked"


def agrees(event: JsonObject, trigger: JsonObject, key: Sequence[str], match: Sequence[str] | None) -> bool:
    def same(name: str) -> bool:
        return comparable(name, event.get(name)) == comparable(name, trigger.get(name))

    def carried(data: JsonObject, name: str) -> bool:
        return key_text(data.get(name)) is not None

    if match:
        return all(carried(event, name) and same(name) for name in match)
    shared = [name for name in key if carried(event, name)]
    if carried(event, CUSTOMER) and carried(trigger, CUSTOMER) and not same(CUSTOMER):
        return False
    return bool(shared) and all(map(same, shared))


@dataclass(frozen=True, slots=True, kw_only=True)
class Subscription:
    """Everything needed to pick an instance's events out of the inbox, without its definition."""

    workspace: str
    trigger_id: str
    since: int
    key: list[str]
    values: dict[str, str]
    """The trigger's values of the fields that matching reads."""
    listened: list[tuple[str, tuple[str, ...]]]
    answers_to: str | None
    """The entry's ref, if its flow asks for approvals."""
    trigger_position: int = 0
    cause_ids: list[str] = field(default_factory=list)
    """The events that led to an emitted trigger. They are as old as it is, and must not be applied again."""

    @classmethod
    def of(cls, workspace: str, definition: Definition, trigger: Event, ref: str) -> Subscription | None:
        if not definition.flow.trigger or not (definition.listened or definition.asks_approval):
            return None
        answers_to = ref if definition.asks_approval else None
        return cls.to(workspace, trigger, definition.flow.trigger.instance_key, definition.listened, answers_to)

    @classmethod
    def to(
        cls,
        workspace: str,
        trigger: Event,
        key: list[str],
        listened: list[tuple[str, tuple[str, ...]]],
        answers_to: str | None = None,
    ) -> Subscription:
        names = [CUSTOMER, *key, *(name for _, match in listened for name in match)]
        return cls(
            workspace=workspace,
            trigger_id=trigger.id,
            # WeCom gives whole seconds, so an event in the trigger's own second may be the later one.
            since=trigger.time - trigger.time % 1000,
            key=key,
            values={name: text for name in names if (text := key_text(trigger.data.get(name))) is not None},
            listened=listened,
            answers_to=answers_to,
            trigger_position=trigger.position,
            cause_ids=[cause_id for _, cause_id in trigger.causes],
        )

    def reaches(self, event: Event) -> bool:
        return not self.is_too_early(event) and self.is_about(event)

    def is_too_early(self, event: Event) -> bool:
        return event.time < self.since and (event.dated or event.position <= self.trigger_position)

    def is_about(self, event: Event) -> bool:
        """Whether a rule listens for the event, whenever it happened."""
        if event.id == self.trigger_id or event.id in self.cause_ids or event.only_flow:
            return False
        if self.answers_to and _answered_entry(event) == self.answers_to:
            return True
        return any(
            kind == event.type and agrees(event.data, self.values, self.key, match) for kind, match in self.listened
        )

    def match_keys(self) -> list[int]:
        """An event that reaches the instance has one of these. Few that do not reach it have one."""
        found = [match_key for kind, match in self.listened for match_key in self._match_keys_for(kind, match)]
        if self.answers_to:
            found.append(_match_key(self.workspace, "answer", self.answers_to))
        return list(dict.fromkeys(found))

    def _match_keys_for(self, kind: str, match: Sequence[str]) -> Iterator[int]:
        by_customer = CUSTOMER in self.values and (not match or CUSTOMER in match)
        if by_customer:
            yield _match_key(self.workspace, kind, CUSTOMER, self.values[CUSTOMER], True)
            if match:
                return
        # Match keys say whether the event names a customer, so that one customer's events do not make
        # candidates of all the employee's other customers.
        for name in match[:1] or self.key:
            if name in self.values and name != CUSTOMER:
                # Events of format 1 are indexed by an employee's id as it was spelt.
                for spelling in dict.fromkeys((comparable(name, self.values[name]), self.values[name])):
                    for names_customer in (False,) if by_customer else (False, True):
                        yield _match_key(self.workspace, kind, name, spelling, names_customer)


def event_match_keys(workspace: str, event: Event) -> list[int]:
    if event.only_flow:
        return []
    names_customer = key_text(event.data.get(CUSTOMER)) is not None
    match_keys = [
        _match_key(workspace, event.type, name, text, names_customer)
        for name, value in event.data.items()
        if (text := comparable(name, value)) is not None
    ]
    if entry := _answered_entry(event):
        match_keys.append(_match_key(workspace, "answer", entry))
    return match_keys


def _answered_entry(event: Event) -> str | None:
    """A program that may send events must not thereby be able to approve."""
    if event.type != CARD_CLICKED or event.source not in ("wecom", "operator"):
        return None
    return ref_of(str(event.data.get("taskId")))


@functools.lru_cache(maxsize=8192)
def _match_key(*parts: object) -> int:
    return int(digest(*parts, length=15), 16)
