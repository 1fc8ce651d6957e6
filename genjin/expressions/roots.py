"""The names that an expression can start from."""

from genjin.jsondata import JsonObject

EMPTY_RECORDS: dict[str, JsonObject] = {
    "customer": {
        "id": None,
        "name": None,
        "addedAt": None,
        "state": None,
        "employees": [],
        "tags": [],
        "aliases": {},
        "attributes": {},
        "last": {},
        "optedOut": False,
    },
    "employee": {"id": None, "name": None},
}
"""Every field of the two records, with its value for a person whom genjin does not know."""

DATA_ROOTS = ("ctx", "trigger", "event", *EMPTY_RECORDS)
TIME_ROOTS = ("now", "startedAt")
ROOTS = (*DATA_ROOTS, *TIME_ROOTS)
