"""The API for customers' records, tags and transfers."""

from cli.sandbox.company import Company, Refusal, require
from cli.sandbox.customer_messages import paged
from genjin.durations import DAY, SECOND
from genjin.jsondata import JsonObject

DONE, WAITING, REFUSED = 1, 2, 3

# One who removed the employee is still listed, and one who is half added is not yet.
_LISTED = ("friend", "blocked")
_REMARKS = {
    "remark": ("remark", 20),
    "description": ("description", 150),
    "remark_company": ("remark_corp_name", 20),
    "remark_mobiles": ("remark_mobiles", 5),
}


def _relation(company: Company, body: JsonObject) -> JsonObject:
    require(company.employs(body["userid"]), 60111)
    require(company.status(body["userid"], body["external_userid"]) in _LISTED, 84061)
    return company.followers(body["external_userid"])[body["userid"].lower()]


def _record(company: Company, relation: JsonObject) -> JsonObject:
    tags = [company.table("tags")[tag] | {"tag_id": tag, "type": 1} for tag in relation.get("tags", [])]
    return {name: value for name, value in relation.items() if value and name not in ("status", "code")} | {
        "tags": tags
    }


def _customer(customer: str) -> JsonObject:
    return {"external_userid": customer, "name": f"客户 {customer}", "type": 1, "gender": 0}


def get_customer(company: Company, body: JsonObject) -> JsonObject:
    relations = company.followers(body["external_userid"]).values()
    records = [_record(company, relation) for relation in relations if relation["status"] in _LISTED]
    require(records, 84061)
    return {"external_contact": _customer(body["external_userid"]), **paged("follow_user", records, body, 500)}


def list_customers(company: Company, body: JsonObject) -> JsonObject:
    require(all(map(company.employs, body["userid_list"])), 60111)
    listed = [
        {"external_contact": _customer(customer), "follow_info": {"userid": employee}}
        for employee in body["userid_list"]
        for customer in company.table(f"customers/{employee.lower()}")
        if company.status(employee, customer) in _LISTED
    ]
    return paged("external_contact_list", listed, body, 100)


def list_employees(company: Company, body: JsonObject) -> JsonObject:
    return {"follow_user": [name for name, employed in company.table("employees").items() if employed] or ["admin"]}


def list_tags(company: Company, body: JsonObject) -> JsonObject:
    groups: dict[str, list[JsonObject]] = {}
    for tag_id, tag in company.table("tags").items():
        groups.setdefault(tag["group_name"], []).append({"id": tag_id, "name": tag["tag_name"]})
    return {"tag_group": [{"group_name": name, "tag": tags} for name, tags in groups.items()]}


def mark_tag(company: Company, body: JsonObject) -> JsonObject:
    add, remove = body.get("add_tag", []), body.get("remove_tag", [])
    require(add or remove, 40063)
    require(all(tag in company.table("tags") for tag in add + remove), 40068)
    tags = [tag for tag in dict.fromkeys(_relation(company, body).get("tags", []) + add) if tag not in remove]
    company.relate(body["userid"], body["external_userid"], tags=tags)
    return {}


def remark(company: Company, body: JsonObject) -> JsonObject:
    _relation(company, body)
    require(all(len(body.get(name, "")) <= most for name, (_, most) in _REMARKS.items()), 40058)
    changes: JsonObject = {
        kept: [] if body[name] == [""] else body[name] for name, (kept, _) in _REMARKS.items() if body.get(name)
    }
    require(changes, 40063)
    company.relate(body["userid"], body["external_userid"], **changes)
    return {}


def transfer(company: Company, body: JsonObject) -> JsonObject:
    old, new, results = body["handover_userid"], body["takeover_userid"], []
    require(company.employs(old) and company.employs(new), 60111)
    require(old.lower() != new.lower(), 40130)
    for customer in body["external_userid"]:
        earlier = [one for one in company.table("transfers").values() if one["customer"] == customer]
        try:
            require(company.status(old, customer) in _LISTED, 84061)
            require(all(one["status"] != WAITING for one in earlier), 40129)
            require(sum(company.now() - one["at"] < 90 * DAY for one in earlier) < 2, 40128)
        except Refusal as refusal:
            results.append({"external_userid": customer, "errcode": refusal.errcode})
            continue
        begun = {"customer": customer, "from": old, "to": new, "status": WAITING, "at": company.now()}
        company.append("transfers", begun)
        results.append({"external_userid": customer, "errcode": 0})
    return {"customer": results}


def transfer_results(company: Company, body: JsonObject) -> JsonObject:
    results = [
        {"external_userid": one["customer"], "status": one["status"], "takeover_time": (one["at"] + DAY) // SECOND}
        for one in company.table("transfers").values()
        if (one["from"], one["to"]) == (body["handover_userid"], body["takeover_userid"])
    ]
    return paged("customer", results, body, 1000)


CALLS = {
    "externalcontact/get": get_customer,
    "externalcontact/batch/get_by_user": list_customers,
    "externalcontact/get_follow_user_list": list_employees,
    "externalcontact/get_corp_tag_list": list_tags,
    "externalcontact/mark_tag": mark_tag,
    "externalcontact/remark": remark,
    "externalcontact/transfer_customer": transfer,
    "externalcontact/transfer_result": transfer_results,
}
