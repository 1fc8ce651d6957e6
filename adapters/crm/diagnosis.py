"""Compares a sample of the CRM's real documents with the names in the settings."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from adapters.crm import fields
from adapters.crm.database import CrmDatabase
from adapters.crm.fields import Needs
from adapters.mongo.connection import Document
from adapters.services import Services
from genjin.crm.names import closest, plain_spelling
from genjin.errors import PermanentError

_SAMPLE_SIZE = 200
_MOST_LISTED = 20


def probes(services: Services) -> dict[str, Callable[[], Awaitable[str]]]:
    """A harmless read of each collection, by name. Each says what it found, or raises the names that do not fit."""
    crm = services.get(CrmDatabase)
    needs = {
        **dict.fromkeys(crm.models.values(), fields.OBJECTS),
        **{name: fields.REQUISITIONS for model, name in crm.models.items() if model == crm.requisition_model},
        crm.names.groups: fields.GROUPS,
        crm.names.attaches: fields.ATTACHES,
        crm.names.chats: fields.CHATS,
        crm.names.dialog_messages: fields.DIALOG_MESSAGES,
        crm.names.tokens: fields.TOKENS,
        crm.names.employees: fields.EMPLOYEES,
    }
    return {f"CRM collection {name}": partial(_examine, crm, name, needed) for name, needed in needs.items()}


async def _examine(crm: CrmDatabase, name: str, needs: Needs) -> str:
    collection, table = crm.collection(name), crm.schema.tables[needs.table]
    sample = await (await collection.aggregate([{"$sample": {"size": _SAMPLE_SIZE}}])).to_list()
    if not sample:
        present = await collection.database.list_collection_names()
        similar = closest(name, set(present) - {name})
        return "it is empty or missing, so nothing was compared" + (f"; the database has {similar}" if similar else "")
    found = Counter(field for document in sample for field in document)
    unmapped = sorted(found.keys() - {"_id", *table.values()})
    problems = []
    for field in needs.required:
        if problem := await crm.misfit(collection, needs.table, field):
            similar = closest(table[field], unmapped)
            problems.append(problem + (f" (some have {similar})" if similar else ""))
    # Documents that genjin wrote under a wrong name would hide the misfit from the check above.
    respelt = {plain_spelling(other): other for other in unmapped}
    for field in (*needs.required, *needs.optional):
        other = respelt.get(plain_spelling(table[field]))
        if other and found[other] > found[table[field]] and (found[table[field]] or field in needs.optional):
            problems.append(f"{found[other]} sampled documents have {other}, and {found[table[field]]} {table[field]}")
    if problems:
        problems.append(f"give the CRM's names in [crm.fields.{needs.table}]")
    if problems := problems + list(_misfit_values(crm, needs, sample)):
        raise PermanentError("schema_mismatch", "; ".join(problems))
    absent = [table[field] for field in needs.optional if not found[table[field]]]
    remark = f"; none has {', '.join(absent)}" if absent else ""
    others = f"; other fields: {', '.join(unmapped[:_MOST_LISTED])}" if absent and unmapped else ""
    return f"documents sampled: {len(sample)}{remark}{others}"


def _misfit_values(crm: CrmDatabase, needs: Needs, sample: list[Document]) -> Iterator[str]:
    """Some names are not those of a document's own fields: a stage's id, a status and a model."""
    schema, table = crm.schema, crm.schema.tables[needs.table]
    if needs is fields.GROUPS:
        try:
            for group in sample:
                schema.stages(group)
        except PermanentError as error:
            yield error.message
    for field, expected, setting in (
        ("status", schema.attach_statuses.values(), "[crm.fields.attach_statuses]"),
        ("model", schema.stored_models.values(), "[crm.stored_models]"),
    ):
        values = {str(document[table[field]])[:40] for document in sample if table.get(field) in document}
        if values and values.isdisjoint(expected):
            listed = ", ".join(sorted(values)[:_MOST_LISTED])
            yield f"{table[field]} is {listed}, and never one of {', '.join(expected)}: give the CRM's in {setting}"
