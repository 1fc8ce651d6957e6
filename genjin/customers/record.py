"""A customer's record, and every way in which it changes. The worker and the simulator both keep records with it.

Events are routed at least once and in no sure order, and a read of WeCom may be overtaken by a change. So each change
carries its time, is safe to repeat, and gives way to a later one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from genjin import limits
from genjin.durations import SECOND
from genjin.errors import TooLarge
from genjin.events import EMPLOYEE, Event, key_text
from genjin.jsondata import JsonObject, from_text, to_bytes, to_text
from genjin.times import format_time

ADDED, UPDATED, EMPLOYEE_LEFT = "friend.added", "customer.updated", "employee.left"
REMOVALS = ("friend.removed", "customer.transferred")

ATTRIBUTES_BYTES = 16 * limits.KIB

_EVERY_EMPLOYEE = ""
_MOST_EVENT_TYPES = 200

_Order = tuple[int, int]
"""An event's second, and when it was stored. WeCom gives whole seconds, and calls back in order within one."""


class _Part(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, hide_input_in_errors=True, defer_build=True
    )


class Tag(_Part):
    id: str | None = None
    """An employee's personal tag has none."""
    name: str | None = None
    """None for a rule group's tag that was only ever seen by its id."""


class Contact(_Part):
    """The customer as one employee's contact."""

    employee: str
    """In lower case, as it is compared."""
    employee_id: str
    added_at: int
    add_stored_at: int = 0
    state: str | None = None
    remark: str | None = None
    tags: list[Tag] = Field(default_factory=list)
    current_at: int = 0
    """When its tags and remark were last known to be as in WeCom."""

    @property
    def order(self) -> _Order:
        return self.added_at // SECOND, self.add_stored_at


@dataclass(frozen=True, slots=True, kw_only=True)
class Listing:
    """What WeCom said about a customer in one answer."""

    customer: str
    asked_at: int
    name: str | None
    union_id: str | None
    contacts: Sequence[Contact]
    whole: bool
    """False for a row of an import, which has one employee, no personal tags, and tags by their ids."""


class CustomerRecord(_Part):
    id: str
    name: str | None = None
    contacts: list[Contact] = Field(default_factory=list)
    """The present ones, in the order in which they were added."""
    removals: list[tuple[str, _Order]] = Field(default_factory=list)
    """Each employee's latest removal. WeCom goes on listing a customer who has removed the employee."""
    aliases: dict[str, str] = Field(default_factory=dict)
    attributes_json: str = Field(default="{}", alias="attributes")
    """As text, since BSON has no room for long integers or for every key."""
    last: list[tuple[str, int]] = Field(default_factory=list)
    changed_at: int = 0
    """When genjin last learnt of a change in WeCom whose details only a read can give."""
    read_at: int = 0
    erased_at: int = 0

    # Reading.

    @property
    def attributes(self) -> JsonObject:
        attributes: JsonObject = from_text(self.attributes_json)
        return attributes

    @property
    def tags(self) -> list[str]:
        return list(dict.fromkeys(tag.name for contact in self.contacts for tag in contact.tags if tag.name))

    @property
    def latest_employee(self) -> str | None:
        """The one who added the customer last, and is still their contact."""
        return self.contacts[-1].employee_id if self.contacts else None

    @property
    def is_empty(self) -> bool:
        return self == CustomerRecord(id=self.id)

    @property
    def needs_reading(self) -> bool:
        return self.changed_at > 0 and self.changed_at >= self.read_at

    def contact(self, employee: str) -> Contact | None:
        return next((contact for contact in self.contacts if contact.employee == employee.lower()), None)

    def values(self, zone: ZoneInfo, *, opted_out: bool) -> JsonObject:
        """What an expression reads as `customer`."""
        first = self.contacts[0] if self.contacts else None
        return {
            "id": self.id,
            "name": self.name,
            "addedAt": format_time(first.added_at, zone) if first else None,
            "state": first.state if first else None,
            "employees": [contact.employee_id for contact in self.contacts],
            "tags": self.tags,
            "aliases": dict(self.aliases),
            "attributes": self.attributes,
            "last": {kind: format_time(time, zone) for kind, time in self.last},
            "optedOut": opted_out,
        }

    # Changes that events bring.

    def take_event(self, event: Event) -> None:
        """`event` is a stored one that names this customer."""
        if event.only_flow or event.stored <= self.erased_at:
            return
        last = dict(self.last)
        last[event.type] = max(event.time, last.get(event.type, event.time))
        self.last = sorted(last.items(), key=lambda item: (-item[1], item[0]))[:_MOST_EVENT_TYPES]
        # The gateway's ids are not WeCom's, so nobody could send its customers a task.
        if event.source == "gateway":
            return
        employee = (key_text(event.data.get(EMPLOYEE)) or _EVERY_EMPLOYEE)[: limits.ID_BYTES]
        if event.type in REMOVALS:
            self.remove_contact(employee, at=event.time, stored=event.stored)
        elif event.type == ADDED and employee and not event.data.get("half"):
            self.add_contact(employee, at=event.time, stored=event.stored, state=key_text(event.data.get("state")))
        elif event.type == UPDATED:
            self.changed_at = max(self.changed_at, event.stored)

    def add_contact(self, employee: str, *, at: int, stored: int, state: str | None = None) -> None:
        state = state and state[: limits.ID_BYTES]
        added = Contact(employee=employee.lower(), employee_id=employee, added_at=at, add_stored_at=stored, state=state)
        if self._was_removed_since(added):
            return
        self.changed_at = max(self.changed_at, stored)
        if (known := self.contact(employee)) is None:
            self._put(added)
        elif added.order > known.order:
            self._put(known.model_copy(update={"added_at": at, "add_stored_at": stored, "state": state}))

    def remove_contact(self, employee: str, *, at: int, stored: int) -> None:
        removals = dict(self.removals)
        removals[employee.lower()] = max((at // SECOND, stored), removals.get(employee.lower(), (0, 0)))
        self.removals = sorted(removals.items())
        self.contacts = [contact for contact in self.contacts if not self._was_removed_since(contact)]

    # Changes that a read of WeCom brings.

    def take_listing(self, listing: Listing) -> None:
        """It removes no contact, since that is decided by an event or by `genjin sync`."""
        was_overtaken = False
        for listed in listing.contacts:
            known = self.contact(listed.employee)
            if known and known.current_at > listing.asked_at:
                was_overtaken = True
            elif known or not self._was_removed_since(listed):
                self._put(_updated(known, listed, listing) if known else listed)
        if self.accepts_listings and listing.asked_at >= self.read_at:
            self.name = listing.name or self.name
        if listing.whole and not was_overtaken and (self.accepts_listings or self.needs_reading):
            self.read_at = max(self.read_at, listing.asked_at)

    def drop_contact(self, employee: str, *, asked_at: int) -> None:
        """WeCom no longer has it. That is not remembered as a removal, so a later import may bring it back."""
        self.contacts = [each for each in self.contacts if each.employee != employee or each.add_stored_at >= asked_at]

    def give_up_reading(self, asked_at: int) -> None:
        if self.needs_reading:
            self.read_at = max(self.read_at, asked_at)

    @property
    def accepts_listings(self) -> bool:
        """WeCom may still list an erased customer. They come back only by adding an employee again."""
        return bool(self.contacts) or not self.erased_at

    # Changes that genjin makes itself.

    def change_tags(self, employee: str, *, add: Sequence[Tag], remove: Sequence[Tag], now: int) -> None:
        if contact := self._changing(employee, now):
            replaced = {tag.id for tag in (*add, *remove)}
            contact.tags = [*(tag for tag in contact.tags if tag.id not in replaced), *add]
        if not all(tag.name for tag in add):
            self.changed_at = now

    def change_remark(self, employee: str, remark: str, *, now: int) -> None:
        if contact := self._changing(employee, now):
            contact.remark = remark

    def transfer(self, employee: str, to: str, *, began_at: int, now: int) -> None:
        """A transfer that WeCom has completed. Its callbacks may have come already, or may be lost."""
        if (former := self.contact(employee)) and former.added_at <= began_at:
            self.remove_contact(employee, at=now, stored=now)
        if self.contact(to) is None:
            self.add_contact(to, at=began_at, stored=now)

    def merge(self, aliases: dict[str, str | None], attributes: JsonObject) -> None:
        """A null removes a value. If the result would be too large, nothing is changed."""
        merged = _without_nulls(self.attributes | attributes)
        if len(to_bytes(merged)) > ATTRIBUTES_BYTES:
            largest = max(attributes, key=lambda name: len(to_bytes([name, attributes[name]])))
            limit = limits.describe_size(ATTRIBUTES_BYTES)
            raise TooLarge(f"with {largest[:60]}, the customer's attributes are over the limit of {limit} in all")
        self.aliases, self.attributes_json = _without_nulls(self.aliases | aliases), to_text(merged)

    def _changing(self, employee: str, now: int) -> Contact | None:
        if (contact := self.contact(employee)) is None:
            self.changed_at = now
        else:
            contact.current_at = now
        return contact

    def _put(self, contact: Contact) -> None:
        others = [each for each in self.contacts if each.employee != contact.employee]
        self.contacts = sorted([*others, contact], key=lambda each: (each.order, each.employee))

    def _was_removed_since(self, contact: Contact) -> bool:
        removed = [order for employee, order in self.removals if employee in (contact.employee, _EVERY_EMPLOYEE)]
        return contact.order <= max([*removed, (self.erased_at // SECOND, self.erased_at)])


def _updated(known: Contact, listed: Contact, listing: Listing) -> Contact:
    tags = listed.tags
    if not listing.whole:
        names = {tag.id: tag.name for tag in known.tags}
        personal = [tag for tag in known.tags if tag.id is None]
        tags = [*(Tag(id=tag.id, name=tag.name or names.get(tag.id)) for tag in listed.tags), *personal]
    added = max(known, listed, key=lambda contact: contact.order)
    times = {"added_at": added.added_at, "add_stored_at": added.add_stored_at}
    return listed.model_copy(update=times | {"tags": tags, "state": added.state or listed.state})


def _without_nulls(values: JsonObject) -> JsonObject:
    return {name: value for name, value in values.items() if value is not None}
