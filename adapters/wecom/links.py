"""Contact codes (联系我) and acquisition links (获客链接): the ways in that give a new customer's event a `state`."""

from collections.abc import Sequence
from urllib.parse import quote

from pymongo import IndexModel

from adapters.services import Services
from adapters.wecom.api import Api
from adapters.wecom.store import Store
from genjin.errors import UnknownOutcome
from genjin.jsondata import JsonObject

_ONE_EMPLOYEE, _SEVERAL_EMPLOYEES = 1, 2
_QR_CODE = 2


class Links(Store):
    """WeCom's console does not show the codes that an app made, and WeCom does not know a link's `state`."""

    INDEXES = (IndexModel(["workspace", "createdAt", "_id"]), IndexModel(["workspace", "state", "createdAt", "_id"]))

    def __init__(self, services: Services) -> None:
        super().__init__(services, "wecom_links")


async def create_contact_code(api: Api, state: str, name: str, employees: Sequence[str]) -> tuple[str, str]:
    """Gives its id, and the address of its QR image."""
    kind = _ONE_EMPLOYEE if len(employees) == 1 else _SEVERAL_EMPLOYEES
    body = {"type": kind, "scene": _QR_CODE, "state": state, "remark": name, "user": employees}
    answer = await api.post("externalcontact/add_contact_way", body, repeatable=False)
    return _required(answer, "config_id"), _required(answer, "qr_code")


async def create_acquisition_link(api: Api, state: str, name: str, employees: Sequence[str]) -> tuple[str, str]:
    """Gives its id, and its address with the state in it."""
    body = {"link_name": name, "range": {"user_list": employees}}
    answer = await api.post("externalcontact/customer_acquisition/create_link", body, repeatable=False)
    link_id, url = (_required(answer.get("link") or {}, field) for field in ("link_id", "url"))
    return link_id, f"{url}{'&' if '?' in url else '?'}customer_channel={quote(state, safe='')}"


async def acquisition_link_ids(api: Api) -> list[str]:
    """The ids of the links that this app made and that still work."""
    listed = api.listed("externalcontact/customer_acquisition/list_link", {"limit": 100}, "link_id_list")
    return [str(link_id) async for link_id in listed]


def _required(answer: JsonObject, field: str) -> str:
    if not answer.get(field):
        raise UnknownOutcome("bad_answer", f"WeCom's answer has no {field}")
    return str(answer[field])
