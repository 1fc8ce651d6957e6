"""Many stored instances, made quickly: copies of what a real run left in MongoDB, each for another customer."""

from itertools import count

import bson
from bson import Timestamp
from bson.raw_bson import RawBSONDocument

from adapters.mongo.connection import Mongo
from genjin.jsondata import digest

_NO_WORK = ("queue", "due", "lease", "checkAt", "listens", "purge")
_numbers = count()


def seed(number):
    """A customer's id. All are of one length, so that a copy is made by replacing bytes."""
    return f"wm-seed-{number:08}"


async def copy_customers(services, customers, times, *, as_customer=None):
    """Copies are later than their originals, and no worker will touch them. Returns the instances made."""
    made = {}
    numbers = [[next(_numbers) for _ in customers] for _ in range(times)]
    for name, when in (("instances", "createdAt"), ("inbox", None), ("verdicts", "at")):
        collection = services.get(Mongo).own(name, journaled=False)
        originals = []
        for customer in customers:
            found = await collection.find({"customer": customer}).to_list(None)
            originals.append([{k: v for k, v in document.items() if k not in _NO_WORK} for document in found])
        batch, made[name] = [], 0
        for round_numbers in numbers:
            for customer, documents, number in zip(customers, originals, round_numbers, strict=True):
                for document in documents:
                    batch.append(_copy(document, customer, as_customer, number, when))
            if len(batch) >= 5000 or (batch and round_numbers is numbers[-1]):
                await collection.insert_many(batch, ordered=False)
                batch, made[name] = [], made[name] + len(batch)
    return made["instances"]


def _copy(document, customer, as_customer, number, when):
    own = {"_id": digest(document["_id"], number, length=len(document["_id"]))}
    if when:
        own[when] = document[when] + number
    else:
        own |= {"position": Timestamp(0, 0), "tokens": [token ^ (number + 1) for token in document["tokens"]]}
    if as_customer:
        own["customer"] = as_customer
    raw = bson.encode(document | own)
    return RawBSONDocument(raw.replace(customer.encode(), f"wm-copy-{number:08}".encode()))
