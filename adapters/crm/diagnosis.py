"""Compares a sample of the CRM's real documents with the names in the settings."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial

from bson import ObjectId

from adapters.crm import fields
from adapters.crm.database import CrmDatabase
from adapters.crm.fields import Needs
from adapters.mongo.connection import Document
from adapters.services import Services
from adapters.settings import Settings
from genjin.crm.names import EVERYWHERE, closest, plain_spelling
from genjin.errors import PermanentError

_SAMPLE_SIZE = 200
_MOST_LISTED = 20
# With none of these set, the deployment may have no CRM at all.
_DESCRIBE_A_CRM = {"database", "models", "collections", "fields"}


def _is_a_flag(value: object) -> bool:
    return isinstance(value, bool)


def _is_in_the_future(value: object) -> bool:
    return isinstance(value, datetime) and value > datetime.now(UTC)


# A CRM may do without these fields. If it has one under another name, though, jobs go wrong and no error says so.
_EASILY_MISSED: dict[str, tuple[Callable[[object], bool], str]] = {
    "isImportant": (_is_a_flag, "the sweep would archive important requisitions too"),
    "inArchive": (_is_a_flag, "the sweep would set a field that the CRM does not read"),
    "revoked": (_is_a_flag, "a revoked token would be accepted"),
    "expiresAt": (_is_in_the_future, "every token would last for ever"),
}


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
    found: dict[str, Callable[[], Awaitable[str]]] = {
        f"CRM collection {name}": partial(_examine, services, name, needs) for name in needs
    }
    if crm.requisition_model not in crm.models:
        found["CRM sweep"] = partial(_without_a_model_to_sweep, services.settings)
    return found


async def _without_a_model_to_sweep(settings: Settings) -> str:
    cause = f"crm.models has no {settings.crm.requisition_model}, so a sweep would fail: set crm.requisition_model"
    if any(workspace.archive for workspace in settings.workspaces.values()):
        raise _misfit([cause])
    return f"{cause} if you use the sweep"


async def _examine(services: Services, name: str, needs_by_name: dict[str, Needs]) -> str:
    crm, needs = services.get(CrmDatabase), needs_by_name[name]
    sample = await (await crm.collection(name).aggregate([{"$sample": {"size": _SAMPLE_SIZE}}])).to_list()
    if not sample:
        return await _without_documents(services, name, needs_by_name)
    table = crm.schema.tables[needs.table]
    found = Counter(field for document in sample for field in document)
    unmapped = sorted(found.keys() - {"_id", *table.values()})
    others = f"; other fields: {_listed(unmapped)}" if unmapped else ""
    if problems := await _misfit_names(crm, name, needs, found, unmapped):
        problems.append(f"give the CRM's names in [crm.fields.{needs.table}]{others}")
    problems += [*_misfit_values(crm, needs, sample), *await _easily_missed(services, name, needs, sample, unmapped)]
    # Until the names fit, a field that seems to be the CRM's own may be one of genjin's.
    if needs.table == "objects" and not problems:
        problems += _untyped_fields(crm, sample, unmapped)
    if problems:
        raise _misfit(problems)
    absent = [table[field] for field in needs.optional if not found[table[field]]]
    return f"documents sampled: {len(sample)}" + (f"; none has {', '.join(absent)}{others}" if absent else "")


async def _without_documents(services: Services, name: str, needs_by_name: dict[str, Needs]) -> str:
    """Under a wrong name, genjin would start a second collection beside the CRM's."""
    present = await services.get(CrmDatabase).collection(name).database.list_collection_names()
    if name in present:
        return "it is empty, so nothing was compared"
    if services.settings.crm.model_fields_set.isdisjoint(_DESCRIBE_A_CRM):
        return "it is missing, so nothing was compared"
    unclaimed = [each for each in present if each not in needs_by_name and not each.startswith("genjin_")]
    similar = closest(name, unclaimed)
    others = f"; the database has {similar or _listed(unclaimed)}" if unclaimed else ""
    setting = "[crm.models]" if needs_by_name[name].table == "objects" else "[crm.collections]"
    raise _misfit([f"it is missing{others}: give the CRM's name in {setting}, or create it if the CRM has none yet"])


async def _misfit_names(
    crm: CrmDatabase, name: str, needs: Needs, found: Counter[str], unmapped: list[str]
) -> list[str]:
    table, problems = crm.schema.tables[needs.table], []
    for field in needs.required:
        if problem := await crm.misfit(crm.collection(name), needs.table, field):
            similar = closest(table[field], unmapped)
            problems.append(problem + (f" (some have {similar})" if similar else ""))
    # Documents that genjin wrote under a wrong name would hide the misfit from the check above.
    respelt = {plain_spelling(other): other for other in unmapped}
    for field in (*needs.required, *needs.optional):
        other = respelt.get(plain_spelling(table[field]))
        if other and found[other] > found[table[field]] and (found[table[field]] or field in needs.optional):
            problems.append(f"{found[other]} sampled documents have {other}, and {found[table[field]]} {table[field]}")
    return problems


def _misfit_values(crm: CrmDatabase, needs: Needs, sample: list[Document]) -> Iterator[str]:
    """Some names are not those of a document's own fields: a stage's id, a link's keys, a status and a model."""
    schema, table = crm.schema, crm.schema.tables[needs.table]
    read = {"groups": schema.stages, "chats": schema.participants, "objects": schema.require_known_links}
    try:
        for document in sample if needs.table in read else ():
            read[needs.table](document)
    except PermanentError as error:
        yield error.message
    for field, expected, setting in (
        ("status", schema.attach_statuses.values(), "[crm.fields.attach_statuses]"),
        ("model", schema.stored_models.values(), "[crm.stored_models]"),
    ):
        values = {str(document[table[field]])[:40] for document in sample if table.get(field) in document}
        if values and values.isdisjoint(expected):
            advice = f"give the CRM's in {setting}"
            yield f"{table[field]} is {_listed(values)}, and never one of {', '.join(expected)}: {advice}"


async def _easily_missed(
    services: Services, name: str, needs: Needs, sample: list[Document], unmapped: list[str]
) -> list[str]:
    crm, renames, problems = services.get(CrmDatabase), services.settings.crm.fields, []
    named = renames.get(EVERYWHERE, {}) | renames.get(needs.table, {})
    for field in (field for field in needs.optional if field in _EASILY_MISSED and field not in named):
        looks_like_it, consequence = _EASILY_MISSED[field]
        likely = [other for other in unmapped if any(looks_like_it(document.get(other)) for document in sample)]
        if likely and await crm.misfit(crm.collection(name), needs.table, field):
            problems.append(
                f"no document has {field}, so {consequence}. Is it one of {_listed(likely)}? "
                f'Name it in [crm.fields.{needs.table}], or write {field} = "{field}" there if the CRM has none'
            )
    return problems


def _untyped_fields(crm: CrmDatabase, sample: list[Document], unmapped: list[str]) -> Iterator[str]:
    """JSON has neither ids nor dates, so a new object gets them only in the fields that the settings name."""
    for kind, is_named, what, setting in (
        (ObjectId, crm.schema.is_id_field, "ids", "crm.id_fields"),
        (datetime, crm.schema.is_date_field, "dates", "crm.date_fields"),
    ):
        missed = [
            name for name in unmapped if not is_named(name) and any(_holds(each.get(name), kind) for each in sample)
        ]
        if missed:
            advice = f"add them to {setting}, unless they are genjin's fields and belong in [crm.fields.objects]"
            yield f"createObject would store the {what} in {_listed(missed)} as text: {advice}"


def _holds(value: object, kind: type) -> bool:
    return any(isinstance(item, kind) for item in (value if isinstance(value, list) else [value]))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)[:_MOST_LISTED])


def _misfit(problems: list[str]) -> PermanentError:
    return PermanentError("schema_mismatch", "; ".join(problems))
