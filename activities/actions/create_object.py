"""`createObject`: a lead, a deal or another CRM object, with its attachments, links, place and Markdown."""

import asyncio
from collections import defaultdict
from datetime import UTC, datetime

from activities.action import Action, Call
from adapters.crm import documents, fields
from adapters.crm.attachments import Attachments
from adapters.crm.database import CrmDatabase, insert_once, refusals_explained
from adapters.crm.documents import StoredId
from adapters.crm.markdown import safe_html
from adapters.http.hosts import HostBusy
from adapters.http.request import FILE_TIMEOUT, Request, read_url
from adapters.mongo.connection import Document
from genjin.actions.crm import CREATE_OBJECT, CreateObject
from genjin.errors import ActionError, PermanentError
from genjin.machine.outcomes import Accepted, NotYet


class CreateObjectAction(Action[CreateObject]):
    contract = CREATE_OBJECT

    def repeatable(self, arguments: CreateObject, call: Call) -> bool:
        return True

    async def prepare(self, arguments: CreateObject, call: Call) -> NotYet | None:
        arguments.require_workspace(call.workspace)
        for name in call.services.get(CrmDatabase).schema.reserved_fields:
            if name in arguments.fields or name in arguments.markdown:
                raise PermanentError("bad_argument", f"fields.{name}: genjin writes this field itself")
        if await _exists(arguments, call):
            return None
        await _check_references(arguments, call)
        stored = {f"attaches.{index}": entry for index, entry in enumerate(arguments.attaches) if "://" not in entry}
        return await call.services.get(Attachments).awaited(call.workspace, stored)

    async def perform(self, arguments: CreateObject, call: Call) -> Accepted | NotYet:
        crm, object_id = call.services.get(CrmDatabase), _object_id(call)
        if not await _exists(arguments, call):
            try:
                document = await _document(arguments, call)
            except HostBusy as busy:
                return busy.wait()
            await insert_once(crm.objects(arguments.model), crm.schema.objects.one(call.workspace, object_id), document)
        link_back = {"$addToSet": crm.schema.objects.write(links=crm.schema.link(arguments.model, object_id))}
        for model, ids in _linked(arguments).items():
            with refusals_explained(crm.objects(model)):
                await crm.objects(model).update_many(crm.schema.objects.some(call.workspace, ids), link_back)
        return Accepted({"id": str(object_id)})


def _object_id(call: Call) -> StoredId:
    return documents.derived_id(call.workspace, call.key)


async def _exists(arguments: CreateObject, call: Call) -> bool:
    crm = call.services.get(CrmDatabase)
    objects = crm.objects(arguments.model)
    await crm.require_fit(objects, fields.OBJECTS)
    return bool(await objects.find_one(crm.schema.objects.one(call.workspace, _object_id(call)), {"_id": 1}))


def _linked(arguments: CreateObject) -> dict[str, list[StoredId]]:
    by_model = defaultdict(list)
    for link in arguments.links:
        by_model[link.model].append(documents.stored_id(link.id))
    return {model: list(dict.fromkeys(ids)) for model, ids in by_model.items()}


async def _check_references(arguments: CreateObject, call: Call) -> None:
    crm = call.services.get(CrmDatabase)
    linked: defaultdict[str, dict[str, StoredId]] = defaultdict(dict)
    for index, link in enumerate(arguments.links):
        crm.objects(link.model, f"links.{index}.model")
        linked[link.model][f"links.{index}.id"] = documents.stored_id(link.id)
    for model, by_field in linked.items():
        for document in await crm.require_objects(call.workspace, model, by_field):
            crm.schema.require_known_links(document)
    places = {"group": (crm.names.groups, "groups"), "employee": (crm.names.employees, "employees")}
    places |= {model: (collection, "objects") for model, collection in crm.models.items()}
    for kind, (collection, table) in places.items():
        for field, ids in crm.schema.references(arguments.fields, kind).items():
            await crm.refuse_foreign(call.workspace, collection, table, ids, f"fields.{field}")


async def _document(arguments: CreateObject, call: Call) -> Document:
    attaches = {entry: await _attachment(index, entry, call) for index, entry in enumerate(arguments.attaches)}
    schema, markdown = call.services.get(CrmDatabase).schema, arguments.markdown
    return schema.new_object(
        fields=arguments.fields,
        markdown=markdown,
        html={name: await asyncio.to_thread(safe_html, text) for name, text in markdown.items()},
        attaches=list(attaches.values()),
        links=[schema.link(model, linked) for model, ids in _linked(arguments).items() for linked in ids],
        geo=arguments.geo,
        now=datetime.now(UTC),
    )


async def _attachment(index: int, entry: str, call: Call) -> StoredId:
    if "://" not in entry:
        return documents.stored_id(entry)
    attach_id = documents.derived_id(call.workspace, call.key, entry)
    try:
        request = Request(method="GET", url=read_url(entry, "it"), timeout_ms=FILE_TIMEOUT)
        await call.services.get(Attachments).download(call.workspace, attach_id, request)
    except ActionError as error:
        message = f"attaches.{index}: {error.message}"
        raise type(error)(error.code, message, retry_after_ms=error.retry_after_ms, response=error.response) from None
    return attach_id


ACTION = CreateObjectAction()
