"""The fields of the events that genjin raises itself. Any other event may carry anything."""

import difflib
from collections.abc import Sequence

from genjin.customers.opt_outs import OPTED_IN, OPTED_OUT
from genjin.language.problems import closest
from genjin.language.schedule import SCHEDULED

_CONTACT = ("employeeId", "customerId")

FIELDS: dict[str, tuple[str, ...]] = {
    "friend.added": (*_CONTACT, "state", "half", "transferred"),
    "friend.removed": (*_CONTACT, "by"),
    "customer.transferred": _CONTACT,
    "customer.transferFailed": (*_CONTACT, "reason"),
    "customer.updated": (*_CONTACT, "reason"),
    "customer.consented": _CONTACT,
    "customer.replied": (*_CONTACT, "text", "openKfId", "via", "linkId"),
    OPTED_OUT: ("customerId", "by", "employee", "openKfId"),
    OPTED_IN: ("customerId",),
    SCHEDULED: _CONTACT,
    "group.joined": ("groupId", "customerId"),
    "group.left": ("groupId", "customerId"),
    "group.dismissed": ("groupId",),
    "employee.left": ("employeeId",),
    "card.clicked": ("taskId", "employeeId", "choice"),
    "approval.changed": ("approvalId", "templateId", "name", "employeeId", "status", "change"),
    "dialog.hook": ("model", "objectId", "payload"),
}


def lacking(kind: str, names: Sequence[str]) -> list[str]:
    """Those of `names` that an event of this type surely does not carry."""
    return [name for name in names if name not in FIELDS.get(kind, names)]


def misspelt_field(name: str, types: Sequence[str]) -> str | None:
    """The field that was probably meant. Only a near miss counts, since an enrolment may add any field."""
    if not all(lacking(kind, [name]) for kind in types):
        return None
    near = closest(name, (field for kind in types for field in FIELDS[kind]))
    return near if near and _is_typo(name, near) else None


def misspelt_type(kind: str) -> str | None:
    return None if kind in FIELDS else next((known for known in FIELDS if _is_typo(kind, known)), None)


def _is_typo(written: str, known: str) -> bool:
    """The test is strict, so that people can still name their own events friend.readded or customer.created."""
    written, known = written.lower().replace("_", "")[:100], known.lower()
    return (
        sorted(written) == sorted(known)
        or ("." in known and written in (known.removesuffix("ed"), known.replace("replied", "reply")))
        or difflib.SequenceMatcher(None, written, known).ratio() >= 0.94
    )
