"""Messages from the app to employees."""

from collections.abc import Sequence

from adapters.wecom.api import Api
from adapters.wecom.errcodes import error_of
from adapters.wecom.quota import Quota
from genjin.durations import HOUR, MINUTE
from genjin.jsondata import JsonObject

_PER_EMPLOYEE = {MINUTE: 30, HOUR: 1000}
_NO_VALID_RECIPIENT, _NO_LICENCE = 81013, 701008


async def reserve(api: Api, employees: Sequence[str]) -> None:
    """WeCom drops what is over an employee's limit, and still answers that all is well."""
    for employee in employees:
        name = f"{api.app.corp_id}:{api.app.agent_id}:to:{employee.lower()}"
        await api.services.get(Quota).spend_exactly(name, _PER_EMPLOYEE, f"messages to {employee}")


async def send(
    api: Api, employees: Sequence[str], message: JsonObject, *, repeatable: bool
) -> tuple[JsonObject, list[str]]:
    """WeCom's answer, and those who got nothing. An error if that is all of them."""
    about = ", ".join(employees[:5])
    body = message | {"agentid": api.app.agent_id, "touser": "|".join(employees)}
    answer = await api.post("message/send", body, repeatable=repeatable, about=about)
    refused = f"{answer.get('invaliduser') or ''}|{answer.get('unlicenseduser') or ''}".lower().split("|")
    failed = [employee for employee in employees if employee.lower() in refused]
    if len(failed) == len(employees):
        raise error_of(_NO_LICENCE if answer.get("unlicenseduser") else _NO_VALID_RECIPIENT, about=about)
    return answer, failed
