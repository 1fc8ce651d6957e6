"""The console's unpublished drafts: one for each flow, which everyone who edits that flow shares."""

from pymongo import IndexModel
from pymongo.errors import DuplicateKeyError

from adapters.mongo.connection import STORED_FORMAT, Mongo
from adapters.mongo.stored import Stored
from adapters.services import Service, Services
from genjin.jsondata import digest


class Draft(Stored):
    flow: str
    text: str
    revision: str
    """It changes with each save, so that a save from an outdated page can be refused."""
    based_on: int | None = None
    """The version that was live when the draft was begun."""
    called: tuple[str, ...] = ()
    """The examples that an example calls. They are published with it, unless they are live already."""
    earlier: tuple[str, ...] = ()
    """The texts to which Undo returns, the latest last."""
    saved_by: str | None = None
    """None until it is first saved."""
    saved_at: int | None = None


class Drafts(Service):
    INDEXES = (IndexModel("workspace"),)

    def __init__(self, services: Services) -> None:
        self.collection = services.get(Mongo).own("drafts")

    async def get(self, workspace: str, flow: str) -> Draft | None:
        document = await self.collection.find_one({"_id": digest(workspace, flow)})
        return Draft.model_validate(document) if document else None

    async def of(self, workspace: str) -> list[Draft]:
        """The latest first, without their earlier texts."""
        found = self.collection.find({"workspace": workspace}, {"earlier": False}, sort=[("savedAt", -1)])
        return [Draft.model_validate(document) async for document in found]

    async def put(self, workspace: str, draft: Draft, *, replacing: str | None) -> bool:
        """False unless the stored draft has the revision `replacing`. None means that there is no draft."""
        key = {"_id": digest(workspace, draft.flow)}
        document = key | {"format": STORED_FORMAT, "workspace": workspace, **draft.to_document()}
        if replacing is not None:
            return bool((await self.collection.replace_one(key | {"revision": replacing}, document)).matched_count)
        try:
            await self.collection.insert_one(document)
        except DuplicateKeyError:
            return False
        return True

    async def remove(self, workspace: str, draft: Draft) -> bool:
        """False if it has been saved again since it was read."""
        unchanged = {"_id": digest(workspace, draft.flow), "revision": draft.revision}
        return bool((await self.collection.delete_one(unchanged)).deleted_count)
