"""The API for customers' records and tags, and for employees' names."""

from collections.abc import Iterator

from cli.sandbox.answers import paged, require
from cli.sandbox.company import Company
from genjin.jsondata import JsonObject

# A customer who removed the employee is still listed, and one who is half added is not listed yet.
LISTED = ("friend", "blocked")

_WECHAT_USER, _WECOM_USER = 1, 2
_COMPANY_TAG, _RULE_GROUP_TAG = 1, 3
_RECORD_FIELDS = (
    "userid",
    "remark",
    "description",
    "remark_corp_name",
    "remark_mobiles",
    "createtime",
    "add_way",
    "state",
)
# For each field of a remark: the name under which it is read, and its greatest length.
_REMARKS = {
    "remark": ("remark", 20),
    "description": ("description", 150),
    "remark_company": ("remark_corp_name", 20),
    "remark_mobiles": ("remark_mobiles", 5),
}


def listed_followers(company: Company, customer: str) -> dict[str, JsonObject]:
    relations = company.followers(customer).items()
    return {name: relation for name, relation in relations if relation["status"] in LISTED and company.app_sees(name)}


def _relation(company: Company, body: JsonObject) -> JsonObject:
    require(company.app_sees(body["userid"]), 60111)
    require(company.status(body["userid"], body["external_userid"]) in LISTED, 84061)
    return company.followers(body["external_userid"])[body["userid"].lower()]


def _record(relation: JsonObject) -> JsonObject:
    return {name: relation[name] for name in _RECORD_FIELDS if relation.get(name)}


def _tag(company: Company, tag_id: str) -> JsonObject:
    tag = company.table("tags")[tag_id]
    kind = _RULE_GROUP_TAG if tag.get("ruleGroup") else _COMPANY_TAG
    return {"tag_id": tag_id, "tag_name": tag["tag_name"], "group_name": tag["group_name"], "type": kind}


def _customer(company: Company, customer: str) -> JsonObject:
    profile: JsonObject = company.table("profiles").get(customer, {})
    kind = _WECOM_USER if profile.get("corp_name") else _WECHAT_USER
    return {"external_userid": customer, "name": f"客户 {customer}", "type": kind, "gender": 0} | profile


def get_customer(company: Company, body: JsonObject) -> JsonObject:
    customer = body["external_userid"]
    records = [
        _record(relation) | {"tags": [_tag(company, tag_id) for tag_id in relation.get("tags", [])]}
        for relation in listed_followers(company, customer).values()
    ]
    require(records, 84061)
    return {"external_contact": _customer(company, customer), **paged("follow_user", records, body, most=500)}


def list_customers(company: Company, body: JsonObject) -> JsonObject:
    employees = body["userid_list"]
    require(isinstance(employees, list) and 0 < len(employees) <= 100, 40058)
    require(all(map(company.app_sees, employees)), 60111)

    def pair(employee: str, customer: str) -> JsonObject | None:
        relation = company.followers(customer)[employee]
        record = _record(relation) | {"tag_id": relation.get("tags", [])}
        listed = relation["status"] in LISTED
        return {"external_contact": _customer(company, customer), "follow_info": record} if listed else None

    def pairs(start: int) -> Iterator[JsonObject | None]:
        for employee in map(str.lower, employees):
            customers = company.keys(f"customers/{employee}")
            yield from (pair(employee, customers[position]) for position in range(start, len(customers)))
            start = max(0, start - len(customers))

    # This call alone takes a limit that is too large as the largest.
    return paged("external_contact_list", pairs, body, most=100, usual=100 if body.get("limit") else 50)


def list_employees(company: Company, body: JsonObject) -> JsonObject:
    return {"follow_user": list(filter(company.app_sees, company.table("employees"))) or ["admin"]}


def get_employee(company: Company, body: JsonObject) -> JsonObject:
    require(company.app_sees(employee := body["userid"]), 60111)
    name = company.table("employee_names").get(employee.lower(), f"员工 {employee}")
    return {"userid": employee, "name": name, "department": [1], "status": 1}


def list_tags(company: Company, body: JsonObject) -> JsonObject:
    groups: dict[str, list[JsonObject]] = {}
    for tag_id, tag in company.table("tags").items():
        if not tag.get("ruleGroup"):
            groups.setdefault(tag["group_name"], []).append({"id": tag_id, "name": tag["tag_name"]})
    return {"tag_group": [{"group_name": name, "tag": tags} for name, tags in groups.items()]}


def mark_tag(company: Company, body: JsonObject) -> JsonObject:
    add, remove, library = body.get("add_tag", []), body.get("remove_tag", []), company.table("tags")
    require(add or remove, 40063)
    require(all(tag in library for tag in add + remove), 40068)
    require(all(library[tag].get("ruleGroup") != "other" for tag in add + remove), 81011)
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
    if _customer(company, body["external_userid"])["type"] == _WECOM_USER:
        changes.pop("remark_corp_name", None)
    company.relate(body["userid"], body["external_userid"], **changes)
    return {}


CALLS = {
    "externalcontact/get": get_customer,
    "externalcontact/batch/get_by_user": list_customers,
    "externalcontact/get_follow_user_list": list_employees,
    "externalcontact/get_corp_tag_list": list_tags,
    "externalcontact/mark_tag": mark_tag,
    "externalcontact/remark": remark,
    "user/get": get_employee,
}
