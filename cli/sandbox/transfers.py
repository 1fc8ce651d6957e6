"""The API for handing customers on. It has one pair of calls for serving employees, and one for departed ones."""

from functools import partial

from cli.sandbox.answers import Refusal, paged, require
from cli.sandbox.company import Company
from cli.sandbox.contacts import LISTED
from genjin.durations import DAY, SECOND
from genjin.jsondata import JsonObject

DONE, WAITING, REFUSED = 1, 2, 3


def _parties(company: Company, body: JsonObject, departed: bool) -> tuple[str, str]:
    old, new = body["handover_userid"], body["takeover_userid"]
    if departed:
        require(not company.employs(old), 40097)
    require((departed or company.app_sees(old)) and company.app_sees(new), 60111)
    return old, new


def start(company: Company, body: JsonObject, *, departed: bool) -> JsonObject:
    (old, new), results = _parties(company, body, departed), []
    require(old.lower() != new.lower(), 40130)
    require(len(body["external_userid"]) <= 100, 40058)
    for customer in body["external_userid"]:
        earlier = [one for one in company.table("transfers").values() if one["customer"] == customer]
        try:
            require(company.status(old, customer) in LISTED, 84061)
            require(all(one["status"] != WAITING for one in earlier), 40100 if departed else 40129)
            require(departed or sum(company.now() - one["at"] < 90 * DAY for one in earlier) < 2, 40128)
        except Refusal as refusal:
            results.append({"external_userid": customer, "errcode": refusal.errcode})
            continue
        begun = {"customer": customer, "from": old, "to": new, "status": WAITING, "at": company.now()}
        company.append("transfers", begun)
        results.append({"external_userid": customer, "errcode": 0})
    return {"customer": results}


def finish(company: Company, customer: str, status: int) -> None:
    for key, begun in company.table("transfers").items():
        if begun["customer"] == customer and begun["status"] == WAITING:
            company.put("transfers", key, begun | {"status": status})


def read_results(company: Company, body: JsonObject, *, departed: bool) -> JsonObject:
    """Earlier transfers between the same two employees stay listed, and a refused one has no time."""
    old, new = _parties(company, body, departed)
    results = [
        {
            "external_userid": one["customer"],
            "status": one["status"],
            "takeover_time": 0 if one["status"] == REFUSED else (one["at"] + DAY) // SECOND,
        }
        for one in company.table("transfers").values()
        if (one["from"].lower(), one["to"].lower()) == (old.lower(), new.lower())
    ]
    return paged("customer", results, body, most=1000)


CALLS = {
    "externalcontact/transfer_customer": partial(start, departed=False),
    "externalcontact/transfer_result": partial(read_results, departed=False),
    "externalcontact/resigned/transfer_customer": partial(start, departed=True),
    "externalcontact/resigned/transfer_result": partial(read_results, departed=True),
}
