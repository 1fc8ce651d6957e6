"""Check the servers, WeCom's credentials and permissions, and the flows' events.

Sends no message. Exits 1 if a check fails; a warning does not fail.
"""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import Annotated

import typer

from adapters.crm import diagnosis as crm_diagnosis
from adapters.mongo.catalog import Catalog
from adapters.sealing import Sealer
from adapters.services import Services
from adapters.wecom import diagnosis
from cli.failures import describe_failure
from cli.options import DEFAULT_WORKSPACE, Json
from cli.output import print_json, print_table
from cli.project import run_with_services
from engine.reports import server_checks
from genjin.durations import SECOND, format_duration

_PATIENCE = 20 * SECOND

_Finding = dict[str, str]


def command(
    workspace: Annotated[str | None, typer.Option("--workspace", "-w", help="Default: all in the settings.")] = None,
    as_json: Json = False,
) -> None:
    findings = run_with_services(partial(_examine, only=workspace), connect=False)
    if as_json:
        print_json(findings)
    else:
        print_table((), ((found["status"], found["check"], found["detail"]) for found in findings))
    if any(found["status"] == "failed" for found in findings):
        raise typer.Exit(1)


async def _examine(services: Services, only: str | None) -> list[_Finding]:
    findings = list(
        await asyncio.gather(
            _check("MongoDB", server_checks.mongo(services)),
            _check("secret_key", _secret_key(services)),
            _check("Temporal", server_checks.temporal(services)),
            _check("RabbitMQ", server_checks.rabbit(services)),
        )
    )
    mongo, key, temporal, _ = findings
    if mongo["status"] == "ok":
        findings.append(await _check("Clock", server_checks.clock(services)))
        if temporal["status"] != "failed":
            findings.append(await _check("MongoDB and Temporal", server_checks.in_step(services)))
        findings += [await _check(name, probe()) for name, probe in crm_diagnosis.probes(services).items()]
    for name in [only] if only else services.settings.workspaces or [DEFAULT_WORKSPACE]:
        if mongo["status"] == key["status"] == "ok":
            findings += await _wecom(services, name) + await _flows(services, name)
        else:
            findings.append(_finding("skipped", name, "WeCom and the flows are checked once MongoDB and the key work"))
    return findings


def _finding(status: str, check: str, detail: str) -> _Finding:
    return {"check": check, "status": status, "detail": detail}


async def _check(name: str, probe: Awaitable[str]) -> _Finding:
    try:
        return _finding("ok", name, await asyncio.wait_for(probe, _PATIENCE / SECOND))
    except TimeoutError:
        return _finding("failed", name, f"no answer within {format_duration(_PATIENCE)}")
    except server_checks.Caution as caution:
        return _finding("warning", name, str(caution))
    except Exception as error:
        return _finding("failed", name, describe_failure(error))


async def _secret_key(services: Services) -> str:
    services.get(Sealer).seal(b"")
    return "set"


async def _wecom(services: Services, workspace: str) -> list[_Finding]:
    if services.settings.workspace(workspace).wecom is None:
        return [_finding("skipped", f"{workspace}: WeCom", "no wecom table in the settings")]
    findings = []
    for name, probe in diagnosis.probes(services, workspace).items():
        findings.append(await _check(f"{workspace}: {name}", probe()))
        if findings[0]["status"] == "failed":
            break
    return findings


async def _flows(services: Services, workspace: str) -> list[_Finding]:
    settings, flows = services.settings.workspace(workspace), (await services.get(Catalog).of(workspace)).flows
    findings = []
    for name, flow in sorted(flows.items()):
        kinds = [kind for rule in flow.event_rules() for kind in rule.on or ()]
        warnings = diagnosis.unraised_warnings(settings, [*kinds, *(flow.trigger.on if flow.trigger else ())])
        findings += [_finding("warning", f"{workspace}: flow {name}", warning) for warning in warnings]
    return findings or [_finding("ok", f"{workspace}: flows", f"{len(flows)} published")]
