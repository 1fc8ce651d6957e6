"""Checks a deployment: its servers, the CRM's documents, each workspace's WeCom app, and the flows' events.

It sends no message. Each check is a probe: a coroutine that returns what it saw, or raises what is wrong.
"""

import asyncio
from collections.abc import Awaitable
from typing import Literal

from pydantic import Field, computed_field

from adapters.clock import timeout
from adapters.crm import diagnosis as crm_diagnosis
from adapters.mongo.catalog import Catalog
from adapters.sealing import secret_keys
from adapters.services import Services
from adapters.wecom import diagnosis as wecom_diagnosis
from engine.failures import describe_failure
from engine.reports import server_checks
from engine.results import Result
from genjin.crm.messages import DEFAULT_WORKSPACE
from genjin.durations import SECOND, format_duration

_ANSWER_WITHIN = 20 * SECOND


class Check(Result):
    subject: str = Field(exclude=True)
    workspace: str | None = Field(default=None, exclude=True)
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def check(self) -> str:
        return f"{self.workspace}: {self.subject}" if self.workspace else self.subject


async def examine(services: Services, workspace: str | None = None) -> list[Check]:
    """With no workspace, check each one that the settings list."""
    mongo, key, temporal, rabbit = await asyncio.gather(
        _run("MongoDB", server_checks.mongo(services)),
        _run("secret_key", _secret_key(services)),
        _run("Temporal", server_checks.temporal(services)),
        _run("RabbitMQ", server_checks.rabbit(services)),
    )
    checks = [mongo, key, temporal, rabbit]
    if mongo.status == "ok":
        checks.append(await _run("Clock", server_checks.clock(services)))
        if temporal.status != "failed":
            checks.append(await _run("MongoDB and Temporal", server_checks.mongo_and_temporal(services)))
        checks += [await _run(subject, probe()) for subject, probe in crm_diagnosis.probes(services).items()]
    for name in [workspace] if workspace else services.settings.workspaces or [DEFAULT_WORKSPACE]:
        if mongo.status == key.status == "ok":
            checks += await _wecom(services, name) + await _flows(services, name)
        else:
            detail = "WeCom and the flows are checked once MongoDB and the key work"
            checks.append(Check(subject=name, status="skipped", detail=detail))
    return checks


async def _run(subject: str, probe: Awaitable[str], workspace: str | None = None) -> Check:
    try:
        async with timeout(_ANSWER_WITHIN):
            status, detail = "ok", await probe
    except TimeoutError:
        status, detail = "failed", f"no answer within {format_duration(_ANSWER_WITHIN)}"
    except server_checks.Caution as caution:
        status, detail = "warning", str(caution)
    except Exception as error:
        status, detail = "failed", describe_failure(error)
    return Check(subject=subject, workspace=workspace, status=status, detail=detail)


async def _secret_key(services: Services) -> str:
    secret_keys(services.settings)
    return "set"


async def _wecom(services: Services, workspace: str) -> list[Check]:
    if services.settings.workspace(workspace).wecom is None:
        return [Check(subject="WeCom", workspace=workspace, status="skipped", detail="no wecom table in the settings")]
    checks = []
    for subject, probe in wecom_diagnosis.probes(services, workspace).items():
        checks.append(await _run(subject, probe(), workspace))
        # The first probe is of the credentials, without which every other one would fail too.
        if checks[0].status == "failed":
            break
    return checks


async def _flows(services: Services, workspace: str) -> list[Check]:
    settings, flows = services.settings.workspace(workspace), (await services.get(Catalog).of(workspace)).flows
    checks = []
    for name, flow in sorted(flows.items()):
        kinds = [kind for rule in flow.event_rules() for kind in rule.on or ()]
        for warning in wecom_diagnosis.unraised_warnings(
            settings, [*kinds, *(flow.trigger.on if flow.trigger else ())]
        ):
            checks.append(Check(subject=f"flow {name}", workspace=workspace, status="warning", detail=warning))
    return checks or [Check(subject="flows", workspace=workspace, status="ok", detail=f"{len(flows)} published")]
