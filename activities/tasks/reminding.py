"""Urges the employees who have not sent a task, inside the flow's send window and at most once an hour each."""

from collections.abc import Sequence

from adapters.clock import now_ms
from adapters.mongo.catalog import Catalog
from adapters.mongo.tasks import Leased
from adapters.wecom import mass_send
from adapters.wecom.api import Api
from adapters.wecom.quota import OverQuota, Quota
from genjin.durations import HOUR, MINUTE, parse_duration
from genjin.language.holds import SendWindow

# WeCom allows three for a task in a day.
_MOST_REMINDERS = 3
_ASK_AGAIN = 15 * MINUTE


async def remind_if_due(api: Api, leased: Leased, employees: Sequence[str]) -> None:
    task, origin, now = leased.task, leased.task.origin, now_ms()
    if task.remind_at is None or task.remind_at > now:
        return
    if not employees or not api.app.remind_after:
        await leased.change(remind_at=None)
        return
    window = SendWindow.model_validate(origin.window or {})
    if not window.is_daytime(now, origin.zone):
        await leased.change(remind_at=window.opens_at(now, origin.zone))
        return
    if (await api.services.get(Catalog).of(origin.workspace)).is_paused(origin.flow):
        await leased.change(remind_at=now + _ASK_AGAIN)
        return
    try:
        for employee in employees:
            name = f"{api.app.corp_id}:reminded:{employee.lower()}"
            await api.services.get(Quota).spend_exactly(name, {HOUR: 1}, "reminders")
    except OverQuota as error:
        await leased.change(remind_at=now + (error.retry_after_ms or 0))
        return
    is_last = task.reminders + 1 >= _MOST_REMINDERS
    next_at = None if is_last else now + parse_duration(api.app.remind_after)
    await leased.change(reminders=task.reminders + 1, remind_at=next_at)
    assert task.msgid
    await mass_send.remind(api, task.msgid)
