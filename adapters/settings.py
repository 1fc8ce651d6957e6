"""`genjin.toml`, overridden by `GENJIN_*` variables (`__` steps into a table)."""

import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import Field, PrivateAttr, SecretStr, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from adapters.console_settings import ConsoleSettings, ConsoleWorkspace
from adapters.crm.settings import CrmSettings, CrmWorkspace
from adapters.http.settings import Connection, HttpSettings
from adapters.section import Section
from adapters.settings_files import FilesRead, read_settings_file
from adapters.wecom.settings import WeComWorkspace
from genjin.durations import Duration
from genjin.errors import InvalidInput
from genjin.jsondata import explain
from genjin.language.holds import MessageCap
from genjin.times import DEFAULT_ZONE, ZoneName

SETTINGS_FILE = "genjin.toml"


class WorkspaceSettings(WeComWorkspace, CrmWorkspace, ConsoleWorkspace):
    timezone: ZoneName = DEFAULT_ZONE
    message_cap: MessageCap | None = None
    connections: dict[str, Connection] = Field(default_factory=dict)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)


class Retention(Section):
    inbox: Duration = "90d"
    """Events, the reasons why triggers started nothing, and so the memory of event ids."""
    traces: Duration = "180d"
    """An ended instance's trace and context. That it ran, and how it ended, is kept for good."""
    ledger: Duration = "90d"
    """An ended instance's record of effects."""


@dataclass(frozen=True, repr=False)
class Origin:
    """What is needed to load the settings again."""

    folder: Path
    supplied: dict[str, Any] | None
    files: FilesRead


_UNLISTED = WorkspaceSettings()


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="GENJIN_", env_nested_delimiter="__", extra="forbid", frozen=True, hide_input_in_errors=True
    )

    mongo_url: SecretStr | None = None
    amqp_url: SecretStr | None = None
    secret_key: SecretStr | None = None
    previous_secret_keys: tuple[SecretStr, ...] = ()
    """Keys that still open what they sealed, while `secret_key` is being rotated."""
    queue: str = "automation"
    flows_collection: str = "automation_workflow"
    task_queue: str = "genjin"
    """The prefix of Temporal's task queues."""
    temporal_address: str | None = None
    """Overrides `TEMPORAL_ADDRESS`."""
    temporal_namespace: str | None = None
    """Overrides `TEMPORAL_NAMESPACE`."""
    retention: Retention = Retention()
    http: HttpSettings = HttpSettings()
    crm: CrmSettings = CrmSettings()
    console: ConsoleSettings = ConsoleSettings()
    workspaces: dict[str, WorkspaceSettings] = Field(default_factory=dict)
    """A worker or a bridge follows edits of these, so read them from `Services.settings` at each use."""

    _origin: Origin = PrivateAttr()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @property
    def origin(self) -> Origin:
        """Only settings that came from `load_settings` have one."""
        return self._origin

    def workspace(self, name: str) -> WorkspaceSettings:
        """A CRM names workspaces of its own, so one that is not listed has the defaults."""
        return self.workspaces.get(name, _UNLISTED)

    def required(self, name: str) -> str:
        value: SecretStr | None = getattr(self, name)
        if not value:
            raise InvalidInput(
                f"{name} is not set: put it in {SETTINGS_FILE} or GENJIN_{name.upper()}, "
                "or run `genjin dev` in this folder"
            )
        return value.get_secret_value()


def load_settings(folder: Path, supplied: dict[str, Any] | None = None, files: FilesRead | None = None) -> Settings:
    """`supplied` (the dev stack's addresses and sandbox) is laid over the file. `files` is told what was read."""
    files, written = files or FilesRead(), {}
    try:
        with files.noting():
            with suppress(FileNotFoundError):
                written = tomllib.loads(read_settings_file(folder / SETTINGS_FILE))
            settings = Settings(**_merge(written, supplied or {}))
    except OSError as error:
        raise InvalidInput(f"{SETTINGS_FILE} cannot be read: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, SettingsError) as error:
        raise InvalidInput(f"{SETTINGS_FILE}: {error}") from None
    except ValidationError as error:
        raise InvalidInput(f"{SETTINGS_FILE}: {explain(error)}") from None
    settings._origin = Origin(folder, supplied, files)
    return settings


def _merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(name), dict)
        merged[name] = _merge(base[name], value) if both_tables else value
    return merged
