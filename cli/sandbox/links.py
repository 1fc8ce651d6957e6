"""The API for contact codes and acquisition links. Their addresses lead nowhere: the `open_link` control opens one."""

from cli.sandbox.answers import paged, require
from cli.sandbox.company import Company, new_id
from genjin.durations import SECOND
from genjin.jsondata import JsonObject

FIRST_LINK = "sandbox-link"
"""The app has this acquisition link from the start, so that `first_reply` works with no set-up."""

_ADDRESS = "https://wecom-sandbox.invalid"
_ONE_EMPLOYEE, _SEVERAL = 1, 2
_QR_CODE = 2


def add_contact_code(company: Company, body: JsonObject) -> JsonObject:
    employees = body.get("user", [])
    require(body.get("type") in (_ONE_EMPLOYEE, _SEVERAL), 41039)
    require(body.get("scene") == _QR_CODE, 41040)
    require(employees and len(body.get("state", "")) <= 30 and len(body.get("remark", "")) <= 30, 40058)
    require(len(employees) <= (1 if body["type"] == _ONE_EMPLOYEE else 100), 41041)
    require(all(map(company.app_sees, employees)), 60111)
    config_id = new_id("code")
    company.put("links", config_id, {"kind": "code", "employees": employees, "state": body.get("state")})
    return {"config_id": config_id, "qr_code": f"{_ADDRESS}/qr/{config_id}"}


def create_acquisition_link(company: Company, body: JsonObject) -> JsonObject:
    name, employees = body["link_name"], body["range"].get("user_list", [])
    require(0 < len(name) <= 30 and 0 < len(employees) <= 500, 40058)
    require(all(map(company.app_sees, employees)), 60111)
    link_id = new_id("ca")
    company.put("links", link_id, {"kind": "acquisition", "employees": employees})
    url, made_at = f"{_ADDRESS}/ca/{link_id}", company.now() // SECOND
    return {"link": {"link_id": link_id, "link_name": name, "url": url, "create_time": made_at}}


def list_acquisition_links(company: Company, body: JsonObject) -> JsonObject:
    """Only those that this app made, and that have not been deleted."""
    links = {FIRST_LINK: {"kind": "acquisition"}} | company.table("links")
    listed = [link_id for link_id, link in links.items() if link and link["kind"] == "acquisition"]
    return paged("link_id_list", listed, body, most=100)


CALLS = {
    "externalcontact/add_contact_way": add_contact_code,
    "externalcontact/customer_acquisition/create_link": create_acquisition_link,
    "externalcontact/customer_acquisition/list_link": list_acquisition_links,
}
