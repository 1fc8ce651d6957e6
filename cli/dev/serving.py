"""What a dev stack does once it is up: publishes the project's flows, and follows its edits."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from pymongo.errors import PyMongoError

from adapters.services import Services
from adapters.settings import SETTINGS_FILE
from cli.dev.changes import Changes
from cli.dev.session import DevSession
from cli.dev.signals import StopRequest
from cli.flow_files import DEFAULT_FOLDER, find_flow_files, read_flow_text
from cli.output import note, print_fields, say
from cli.project import operator, run_with_services
from cli.publishing import print_published
from engine.failures import describe_failure
from engine.operations import versions
from genjin.durations import SECOND
from genjin.errors import Conflict, InvalidInput, NotFound
from genjin.language.problems import InvalidFile

_POLL_INTERVAL = 250


class Project:
    """The session's project, which is the current folder."""

    def __init__(self, session: DevSession) -> None:
        self._session = session
        self._flow_edits = Changes(_flow_files)
        self._settings_edits = Changes(lambda: [Path(SETTINGS_FILE)])

    def publish(self) -> None:
        run_with_services(self._publish, self._session.settings)

    def follow(self, stop: StopRequest) -> NoReturn:
        while True:
            time.sleep(_POLL_INTERVAL / SECOND)
            stop.check()
            self._session.restart_stopped()
            if self._settings_edits.settled():
                self._reload_settings()
            if edited := self._flow_edits.settled():
                for file in (file for file in edited if not file.exists()):
                    note(f"{file} is gone. A published flow stays live: stop it with `genjin pause`.")
                try:
                    self.publish()
                except PyMongoError as error:
                    note(f"Not published: {describe_failure(error)}")

    def _reload_settings(self) -> None:
        try:
            self._session.reload_settings()
        except InvalidInput as error:
            note(f"{error}\nThe settings stay as they were.")
        else:
            say(f"Loaded {SETTINGS_FILE} again.")

    async def _publish(self, services: Services) -> None:
        """A file with a mistake keeps its live version, and the other files are published all the same."""
        texts: dict[str, str] = {}
        for file in _flow_files():
            try:
                texts[str(file)] = read_flow_text(file)
            except (InvalidFile, OSError) as error:
                _report_refusal(error, [str(file)])
        while texts:
            try:
                print_published(await versions.publish(services, self._session.workspace, texts, by=operator()))
                return
            except (InvalidFile, Conflict) as error:
                lines = str(error).splitlines()
                refused = [file for file in texts if any(line.startswith(f"{file}:") for line in lines)] or list(texts)
                _report_refusal(error, refused)
                texts = {file: text for file, text in texts.items() if file not in refused}


def _flow_files() -> list[Path]:
    with suppress(NotFound, OSError):
        return find_flow_files([DEFAULT_FOLDER])
    return []


def _report_refusal(error: Exception, files: list[str]) -> None:
    note(f"{describe_failure(error)}\nNot published: {', '.join(files)}. What was live stays live.")


def print_addresses(session: DevSession) -> None:
    # A link works once, so this is not the one in dev.json.
    fields = {
        "Console": session.console_link(),
        "Temporal UI": session.stack.temporal_ui_url,
        "Bridge": session.bridge_url,
    }
    for name in dict.fromkeys([session.workspace, *session.settings.workspaces]):
        app = session.settings.workspace(name).wecom
        kind = "a sandbox" if name in session.sandbox_urls else "NOT the sandbox: your settings name it"
        fields[f"WeCom ({name})"] = f"{app.base_url if app else None} ({kind})"
        if gateway := session.settings.workspace(name).gateway:
            fields[f"Gateway ({name})"] = f"{gateway.url} (NOT the sandbox: your settings name it)"
    print_fields(fields | {"Logs and token": str(session.folder.path)}, indent="  ")
