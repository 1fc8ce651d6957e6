"""A customer whom the employee has not yet accepted. WeCom answers as for a stranger, so the inbox must tell."""

from adapters.clock import now_ms
from adapters.mongo.inbox import Inbox, event_from
from adapters.services import Services
from genjin.durations import DAY, MINUTE, SECOND
from genjin.events import Event, key_text

NOT_A_CONTACT = {"84061", "41048"}

_CHANGES = ["friend.added", "friend.removed", "customer.transferred"]
_WAIT_AT_MOST_MS = 7 * DAY
_SHORTEST_GAP_MS, _LONGEST_GAP_MS = SECOND, 30 * MINUTE
# The acceptance may have been stored after the call that failed.
_JUST_ACCEPTED_MS = 15 * SECOND


async def contact_changes(services: Services, workspace: str, employee: str | None, customer: str) -> list[Event]:
    """The adds and removals that the inbox has for the pair, oldest first."""
    query = {"customer": customer, "workspace": workspace, "type": {"$in": _CHANGES}}
    found = services.get(Inbox).collection.find(query, sort=[("position", -1)], limit=200)
    changes = [
        event
        for event in map(event_from, await found.to_list(None))
        if not employee or (key_text(event.data.get("employeeId")) or employee).lower() == employee.lower()
    ]
    return sorted(changes, key=lambda event: (event.time, event.position))


def half_added_at(changes: list[Event]) -> int | None:
    if changes and changes[-1].type == "friend.added" and not changes[-1].data.get("half"):
        changes = changes[:-1] if now_ms() - changes[-1].stored <= _JUST_ACCEPTED_MS else []
    return changes[-1].time if changes and changes[-1].data.get("half") else None


async def next_look_ms(services: Services, workspace: str, employee: str | None, customer: str) -> int | None:
    """When to try again, or None if no acceptance is awaited."""
    since = half_added_at(await contact_changes(services, workspace, employee, customer))
    if since is None or (age := now_ms() - since) > _WAIT_AT_MOST_MS:
        return None
    return min(max(age // 4, _SHORTEST_GAP_MS), _LONGEST_GAP_MS)
