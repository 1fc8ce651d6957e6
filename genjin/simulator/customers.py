"""The customers' records in memory. They change by the same rules as those in MongoDB."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from genjin.actions import wecom
from genjin.actions.customers import SET_CUSTOMER, SetCustomer
from genjin.customers.aliases import Alias, AliasRules
from genjin.customers.copies import RecordCopy, WantedCopy
from genjin.customers.edits import AliasTaken, Edit, refusals_as_step_errors
from genjin.customers.opt_outs import (
    DEFAULT_OPT_OUT_TAG,
    DEFAULT_OPT_OUT_WORDS,
    choice_in,
    is_opted_out,
    opt_out_by_reply,
    opt_out_by_tag,
    plain_word,
)
from genjin.customers.record import EMPLOYEE_LEFT, CustomerRecord, Tag
from genjin.events import CUSTOMER, EMPLOYEE, Event, key_text
from genjin.jsondata import JsonObject
from genjin.times import DEFAULT_ZONE


@dataclass(kw_only=True)
class MemoryCustomers:
    zone: str = DEFAULT_ZONE
    alias_rules: AliasRules = field(default_factory=AliasRules)
    opt_out_words: tuple[str, ...] = DEFAULT_OPT_OUT_WORDS
    opt_out_tag: str = DEFAULT_OPT_OUT_TAG
    employee_names: dict[str, str] = field(default_factory=dict)
    """By the employee's id in lower case."""
    frozen: bool = False
    """No event or action changes them, as in a backtest, where they are today's records."""
    _records: dict[str, CustomerRecord] = field(default_factory=dict)
    _owners: dict[Alias, str] = field(default_factory=dict)
    _choices: dict[tuple[str, bool], int] = field(default_factory=dict)
    """When each customer last opted out (True) and last opted in (False)."""

    # Reading.

    def record(self, customer: str) -> CustomerRecord:
        if customer not in self._records:
            self._records[customer] = CustomerRecord(id=customer)
        return self._records[customer]

    def contacts(self) -> Iterator[CustomerRecord]:
        """The present ones, in the order of their ids."""
        return (self._records[customer] for customer in sorted(self._records) if self._records[customer].contacts)

    def has_opted_out(self, customer: str) -> bool:
        return is_opted_out(self._choices.get((customer, True)), self._choices.get((customer, False)))

    def values(self, record: CustomerRecord) -> JsonObject:
        return record.values(ZoneInfo(self.zone), opted_out=self.has_opted_out(record.id))

    def employee(self, employee: str | None) -> JsonObject | None:
        return {"id": employee, "name": self.employee_names.get(employee.lower())} if employee else None

    def copy(self, wanted: WantedCopy | None) -> RecordCopy | None:
        if wanted is None:
            return None
        record = self.record(wanted.customer) if wanted.customer else None
        employee = wanted.employee or (record.latest_employee if record else None)
        return wanted.cut_from(self.values(record) if record else None, self.employee(employee))

    def with_customer(self, event: Event) -> Event:
        """An event that names its customer by an alias gets their `customerId`."""
        owners = (self._owners.get(alias) for alias in self.alias_rules.to_resolve(event.data))
        owner = next(filter(None, owners), None)
        return replace(event, data=event.data | {CUSTOMER: owner}) if owner else event

    # Changing.

    def put(self, records: Iterable[CustomerRecord], *, opted_out: Iterable[str] = ()) -> None:
        """Records that were kept elsewhere, and the ids of the customers who have opted out."""
        for record in records:
            self._records[record.id] = record
            self._owners |= {Alias(*alias): record.id for alias in record.aliases.items()}
        self._choices |= {(customer, True): 0 for customer in opted_out}

    def take_event(self, event: Event) -> Event | None:
        """`event` has been stored. Returns the opt-out that genjin raises for it, if it is such a reply."""
        if self.frozen:
            return None
        if customer := key_text(event.data.get(CUSTOMER)):
            self.record(customer).take_event(event)
        if event.type == EMPLOYEE_LEFT and (employee := key_text(event.data.get(EMPLOYEE))):
            for record in self._records.values():
                record.drop_contact(employee.lower(), asked_at=event.stored + 1)
        if choice := choice_in(event):
            # On the virtual clock many events share an instant, and the later of them is the later choice.
            which, opposite = (choice.customer, choice.opts_out), (choice.customer, not choice.opts_out)
            self._choices[which] = max(choice.at, self._choices.get(which, choice.at))
            if not event.dated and self._choices.get(opposite) == choice.at:
                del self._choices[opposite]
        return opt_out_by_reply(event, self.opt_out_words)

    def edit(self, customer: str, aliases: JsonObject, attributes: JsonObject) -> None:
        edit, record = Edit.read(self.alias_rules, aliases, attributes), self.record(customer)
        for alias in edit.claims:
            if (owner := self._owners.get(alias, customer)) != customer:
                raise AliasTaken(alias, owner)
        former = list(record.aliases.items())
        edit.apply(record)
        for name, value in former:
            del self._owners[Alias(name, value)]
        self._owners |= {Alias(*alias): customer for alias in record.aliases.items()}

    def take_action(self, arguments: BaseModel, now: int) -> Event | None:
        """Does what the action does to a record. Returns the opt-out that genjin raises, if it adds that tag."""
        if self.frozen:
            return None
        match arguments:
            case SetCustomer():
                with refusals_as_step_errors(SET_CUSTOMER.name):
                    self.edit(arguments.customer_id, arguments.aliases, arguments.attributes)
            case wecom.TransferCustomer():
                self.record(arguments.customer_id).transfer(arguments.employee_id, arguments.to, began_at=now, now=now)
            case wecom.Tag():
                return self._tag(arguments, now)
        return None

    def _tag(self, arguments: wecom.Tag, now: int) -> Event | None:
        record, employee = self.record(arguments.customer_id), arguments.employee_id
        had = plain_word(self.opt_out_tag) in map(plain_word, record.tags)
        if record.contact(employee) is None:
            # WeCom accepted the tag, so this is the employee's contact.
            record.add_contact(employee, at=now, stored=now)
        added, removed = [tag_named(name) for name in arguments.add], [tag_named(name) for name in arguments.remove]
        record.change_tags(employee, add=added, remove=removed, now=now)
        is_new = not had and plain_word(self.opt_out_tag) in map(plain_word, record.tags)
        if is_new and not self.has_opted_out(record.id):
            return opt_out_by_tag(record.id, employee, untagged_at=now, now=now, source="flow")
        return None


def tag_named(text: str) -> Tag:
    """There is no library of tags here, so a tag's name serves as its id. It may be written as `group/name`."""
    name = text.rpartition("/")[2]
    return Tag(id=name, name=name)
