"""A customer whom the employee has not yet accepted. WeCom treats them as a stranger; only the inbox knows."""

from contextlib import suppress

from adapters.clock import now_ms
from adapters.mongo.inbox import Inbox
from adapters.services import Services
from adapters.wecom.api import Api
from adapters.wecom.contacts import read_followers
from adapters.wecom.notes import Notes
from genjin.durations import DAY, MINUTE, SECOND
from genjin.errors import ActionError
from genjin.events import Event, key_text
from genjin.jsondata import digest

NOT_A_CONTACT = {"84061", "41048"}
"""What a call for a half-added customer fails with. 41048 is also given for a contact who is over the cap."""

_CHANGES = ["friend.added", "friend.removed", "customer.transferred"]
_WAIT_AT_MOST_MS = 7 * DAY
_SHORTEST_GAP_MS, _LONGEST_GAP_MS = SECOND, 30 * MINUTE
# The acceptance may have been stored after the call that failed.
_JUST_ACCEPTED_MS = 15 * SECOND
_CALL_IN_FLIGHT_MS = 5 * SECOND


async def contact_changes(services: Services, workspace: str, employee: str | None, customer: str) -> list[Event]:
    """The adds and removals that the inbox has for the pair, oldest first."""
    found = await services.get(Inbox).of_customer(workspace, customer, types=_CHANGES, limit=200)
    changes = [
        event
        for event in (stored.event for stored in found)
        if not employee or (key_text(event.data.get("employeeId")) or employee).lower() == employee.lower()
    ]
    return sorted(changes, key=lambda event: (event.time, event.position))


def half_added_at(changes: list[Event]) -> int | None:
    """When the customer was half added, unless the employee's acceptance was reported a while ago."""
    if changes and changes[-1].type == "friend.added" and not changes[-1].data.get("half"):
        changes = changes[:-1] if now_ms() - changes[-1].stored <= _JUST_ACCEPTED_MS else []
    return changes[-1].time if changes and changes[-1].data.get("half") else None


async def next_check(services: Services, workspace: str, employee: str | None, customer: str) -> int | None:
    """After a call has failed with one of `NOT_A_CONTACT`: how soon to try again, or None if waiting cannot help."""
    since = half_added_at(await contact_changes(services, workspace, employee, customer))
    if since is None or (age := now_ms() - since) > _WAIT_AT_MOST_MS:
        return None
    if not await _is_contact(Api(services, workspace), employee, customer):
        return min(max(age // 4, _SHORTEST_GAP_MS), _LONGEST_GAP_MS)
    # The acceptance came during the call that failed, or its callback was lost. A call that fails well after the
    # customer was first seen as a contact has another cause.
    notes, note = services.get(Notes), f"accepted:{digest(workspace, (employee or '').lower(), customer, since)}"
    await notes.put_first(note, now := now_ms(), _WAIT_AT_MOST_MS)
    return _SHORTEST_GAP_MS if now - (await notes.get(note) or now) < _CALL_IN_FLIGHT_MS else None


async def _is_contact(api: Api, employee: str | None, customer: str) -> bool:
    """False if WeCom cannot be asked, so that the wait goes on."""
    with suppress(ActionError):
        followers = await read_followers(api, customer)
        return employee.lower() in followers if employee else bool(followers)
    return False
