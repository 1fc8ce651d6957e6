"""Messages from the app to employees."""

from collections.abc import Sequence

from adapters.clock import now_ms
from adapters.wecom.api import Api
from adapters.wecom.errcodes import error_of
from adapters.wecom.notes import Notes
from adapters.wecom.quota import OverQuota, Quota
from genjin.durations import DAY, HOUR, MINUTE
from genjin.jsondata import JsonObject

_PER_EMPLOYEE = {MINUTE: 30, HOUR: 1000}
_A_DAY_FOR_EACH_ACCOUNT = 200
_BEIJING_OFFSET = 8 * HOUR
_NO_VALID_RECIPIENT, _NO_LICENCE = 81013, 701008


async def reserve(api: Api, employees: Sequence[str]) -> None:
    """Count a message against WeCom's limits, or raise `OverQuota`.

    WeCom drops what is over an employee's limit, and still answers that all is well.
    """
    for employee in employees:
        name = f"{api.app.corp_id}:{api.app.agent_id}:to:{employee.lower()}"
        await api.services.get(Quota).spend_exactly(name, _PER_EMPLOYEE, f"messages to {employee}")
    await _reserve_for_today(api, len(employees))


async def _reserve_for_today(api: Api, recipients: int) -> None:
    """The app's limit counts each recipient, and starts again at midnight in Beijing."""
    day, elapsed = divmod(now_ms() + _BEIJING_OFFSET, DAY)
    notes, note = api.services.get(Notes), f"app_messages:{api.app.corp_id}:{api.app.agent_id}:{day}"
    most = _A_DAY_FOR_EACH_ACCOUNT * api.app.account_limit
    if await notes.add(note, recipients, DAY) > most:
        await notes.add(note, -recipients, DAY)
        # It is tried again within the hour, so that a corrected account_limit takes effect today.
        raise OverQuota(f"app messages a day ({most}, by wecom.account_limit)", min(DAY - elapsed, HOUR))


async def send(
    api: Api, employees: Sequence[str], message: JsonObject, *, repeatable: bool
) -> tuple[JsonObject, list[str]]:
    """Gives WeCom's answer, and the employees who got nothing. Raises if nobody got the message."""
    about = ", ".join(employees[:5])
    body = message | {"agentid": api.app.agent_id, "touser": "|".join(employees)}
    answer = await api.post("message/send", body, repeatable=repeatable, about=about)
    refused = f"{answer.get('invaliduser') or ''}|{answer.get('unlicenseduser') or ''}".lower().split("|")
    failed = [employee for employee in employees if employee.lower() in refused]
    if len(failed) == len(employees):
        raise error_of(_NO_LICENCE if answer.get("unlicenseduser") else _NO_VALID_RECIPIENT, about=about)
    return answer, failed
