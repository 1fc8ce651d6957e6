"""Which messages can share a mass-send task. The worker and the simulator both sort them with `in_tasks`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from genjin.actions.wecom import SendText
from genjin.jsondata import digest

MOST_CUSTOMERS, MOST_GROUPS = 10_000, 2_000


class Address(NamedTuple):
    content: str
    """A fingerprint of all that the members of one task must share."""
    recipient: str
    is_group: bool


def address_of(message: SendText) -> Address:
    attachments = [attachment.model_dump(mode="json", exclude_none=True) for attachment in message.attachments]
    content = digest(message.text, attachments, (message.employee_id or "").lower(), bool(message.group_id))
    return Address(content, message.recipient, bool(message.group_id))


def in_tasks[MemberT](members: Iterable[MemberT], address: Callable[[MemberT], Address]) -> list[list[MemberT]]:
    """WeCom would send a task once to a customer who is named twice, so a second message goes into another."""
    alike: defaultdict[tuple[str, int, int], list[MemberT]] = defaultdict(list)
    repeats: Counter[Address] = Counter()
    for member in members:
        repeats[own := address(member)] += 1
        alike[own.content, repeats[own], MOST_GROUPS if own.is_group else MOST_CUSTOMERS].append(member)
    return [group[at : at + most] for (*_, most), group in alike.items() for at in range(0, len(group), most)]
