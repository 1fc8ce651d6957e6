"""Expressions read copies of the customer's and the employee's records, so that a replay sees the same values."""

from dataclasses import dataclass

from genjin.events import CUSTOMER, EMPLOYEE, Event, key_text
from genjin.expressions.reads import EVERY_FIELD, Reads
from genjin.expressions.roots import EMPTY_RECORDS
from genjin.jsondata import JsonObject


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordCopy:
    """What expressions read as `customer` and `employee`. Each is None if there is no such person."""

    customer: JsonObject | None = None
    employee: JsonObject | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class WantedCopy:
    """Whose records to copy, and which fields. The others stay out of Temporal's history."""

    workspace: str
    customer: str | None
    employee: str | None
    """With None, it is the one who added the customer last and is still their contact."""
    customer_fields: list[str]
    employee_fields: list[str]

    @classmethod
    def of(cls, workspace: str, trigger: Event, read: Reads) -> WantedCopy | None:
        """None if neither record is read."""
        if read.keys().isdisjoint(EMPTY_RECORDS):
            return None
        return cls(
            workspace=workspace,
            customer=key_text(trigger.data.get(CUSTOMER)),
            employee=key_text(trigger.data.get(EMPLOYEE)),
            customer_fields=_fields("customer", read),
            employee_fields=_fields("employee", read),
        )

    def cut_from(self, customer: JsonObject | None, employee: JsonObject | None) -> RecordCopy:
        return RecordCopy(
            customer=customer and {name: customer[name] for name in self.customer_fields},
            employee=employee and {name: employee[name] for name in self.employee_fields},
        )


def _fields(root: str, read: Reads) -> list[str]:
    names = read.get(root, frozenset())
    return [name for name in EMPTY_RECORDS[root] if name in names or EVERY_FIELD in names]
