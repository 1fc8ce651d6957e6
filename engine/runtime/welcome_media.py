"""Uploads the files of published welcomes ahead of time, since a welcome has only 20 seconds."""

from adapters.background import report
from adapters.mongo.catalog import Catalog
from adapters.services import Services
from adapters.wecom.api import Api
from adapters.wecom.media import Uploads
from genjin.actions.catalog import traits
from genjin.actions.wecom_fields import Attachment
from genjin.errors import ActionError
from genjin.expressions.inserts import OPENING
from genjin.language.definition import Flow
from genjin.steps.action import ActionStep


async def upload_welcome_media(services: Services) -> None:
    for workspace in (name for name, settings in services.settings.workspaces.items() if settings.wecom):
        for flow in (await services.get(Catalog).of(workspace)).flows.values():
            for given in _fixed_attachments(flow):
                try:
                    attachment = Attachment.model_validate(given)
                    await services.get(Uploads).attachments(Api(services, workspace), [attachment])
                except ActionError as error:
                    report("welcome.upload_failed", error, workspace=workspace, flow=flow.name)


def _fixed_attachments(flow: Flow) -> list[object]:
    """Those with no inserted value, which are the same for every customer."""
    lists = [
        step.arguments.get("attachments")
        for step in flow.by_id.values()
        if isinstance(step, ActionStep) and traits(step.action).welcome
    ]
    return [given for listed in lists if isinstance(listed, list) for given in listed if OPENING not in str(given)]
