"""Seals every stored value again under the present `secret_key`, so that the keys before it can be dropped."""

from collections import Counter

from pydantic import Field
from pymongo import UpdateOne

from adapters.mongo.connection import Collection, Mongo
from adapters.sealing import Sealer, SealError
from adapters.services import Services
from engine.results import Result
from genjin import limits

SEALED_FIELDS = {
    "inbox": ("private",),
    "instances": ("private",),
    "ledger": ("arguments", "outcome", "final"),
    "dead_letters": ("body",),
    "tokens": ("sealed",),
    "kf_accounts": ("token",),
}
_PAGE_VALUES = 500
_PAGE_BYTES = 8 * limits.MIB
_MOST_PASSES = 3


class Resealed(Result):
    """Counts of sealed values."""

    resealed: int
    remaining: int = Field(description="Still under an old key at the end.")
    unreadable: int = Field(description="Under a key that the settings lack.")


async def reseal(services: Services, *, dry_run: bool = False) -> Resealed:
    """It is safe beside running processes, and safe to repeat."""
    resealed = 0
    # A router may copy an old value from the inbox to a record that the scan has passed already.
    # So the work is done only when a whole pass finds no old value.
    for passes_left in reversed(range(1 if dry_run else _MOST_PASSES)):
        found: Counter[str] = Counter()
        for name, fields in SEALED_FIELDS.items():
            found += await _scan(services.get(Mongo).own(name), fields, services.get(Sealer), write=passes_left > 0)
        resealed += found["resealed"]
        if not found["old"]:
            break
    return Resealed(resealed=resealed, remaining=found["old"], unreadable=found["unreadable"])


async def _scan(collection: Collection, fields: tuple[str, ...], sealer: Sealer, *, write: bool) -> Counter[str]:
    found: Counter[str] = Counter()
    page: list[UpdateOne] = []
    size = 0
    has_sealed_value = {"$or": [{field: {"$type": "binData"}} for field in fields]}
    async for document in collection.find(has_sealed_value, dict.fromkeys(fields, True), sort=[("_id", 1)]):
        for field in fields:
            if not (sealed := document.get(field)) or sealer.is_current(sealed):
                continue
            try:
                plain = sealer.open(sealed)
            except SealError:
                found["unreadable"] += 1
                continue
            found["old"] += 1
            if write:
                # Only if it is unchanged, or a result that a worker recorded meanwhile would be lost.
                page.append(UpdateOne({"_id": document["_id"], field: sealed}, {"$set": {field: sealer.seal(plain)}}))
                size += len(sealed)
        if len(page) >= _PAGE_VALUES or size >= _PAGE_BYTES:
            found["resealed"] += (await collection.bulk_write(page, ordered=False)).modified_count
            page, size = [], 0
    if page:
        found["resealed"] += (await collection.bulk_write(page, ordered=False)).modified_count
    return found
