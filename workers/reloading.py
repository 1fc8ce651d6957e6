"""Keeps a running process's workspaces as the settings' files have them. Every other key needs a restart."""

import asyncio
import tomllib
from typing import Any

import structlog
from prometheus_client import Gauge

from adapters.sealing import secret_keys
from adapters.services import Services
from adapters.settings import SETTINGS_FILE, Settings, load_settings
from adapters.settings_files import FilesRead
from genjin.errors import InvalidInput

log = structlog.get_logger()

_REFUSED = Gauge("genjin_settings_refused", "1 while this process refuses the settings on disk, and keeps older ones")
_RESTART_NEEDED = Gauge("genjin_settings_restart_needed", "1 while the settings on disk have a change for a restart")

_END_MARK = "# end"
_PROBE_KEY = "the key after the last"
_MOST_NAMED = 20


def require_essentials(settings: Settings) -> None:
    settings.required("mongo_url")
    settings.required("amqp_url")
    secret_keys(settings)


class SettingsReloader:
    """Files are polled, since no notification covers a network disk, or a swap of the folder that a link names."""

    def __init__(self, services: Services) -> None:
        self._services, self._origin = services, services.settings.origin
        self._file = self._origin.folder / SETTINGS_FILE
        self._last_accepted = self._last_tried = self._origin.files
        self._stamps_seen = self._last_tried.stamps

    async def check(self) -> None:
        """Load the files if they have changed, and have then stayed the same since the previous check."""
        # Hundreds of workspaces take a good part of a second to load, so this is done off the event loop.
        await asyncio.to_thread(self._check)

    def _check(self) -> None:
        earlier, self._stamps_seen = self._stamps_seen, self._last_tried.stamps_now()
        if self._stamps_seen != earlier or self._stamps_seen == self._last_tried.stamps:
            return
        files, outcome = FilesRead(), None
        try:
            outcome = self._load(files)
        except Exception as error:
            cause = str(error) if isinstance(error, InvalidInput) else f"{SETTINGS_FILE}: {type(error).__name__}"
        if self._last_tried.stamps_now() != self._stamps_seen:
            return  # Somebody began to write meanwhile.
        self._last_tried, self._stamps_seen = files, files.stamps
        _REFUSED.set(outcome is None)
        if outcome is None:
            log.error("settings.refused", cause=cause[:2000])
        else:
            self._last_accepted = files
            self._adopt(outcome)

    def _load(self, files: FilesRead) -> Settings:
        loaded = load_settings(self._origin.folder, self._origin.supplied, files)
        self._refuse_if_cut_short(files)
        require_essentials(loaded)
        return loaded

    def _refuse_if_cut_short(self, files: FilesRead) -> None:
        """The first half of a TOML file is often valid. A file that was moved into place is taken to be whole."""
        old, new = (each.texts.get(self._file, "") for each in (self._last_accepted, files))
        if old.strip() and not new.strip():
            raise InvalidInput(f"{SETTINGS_FILE} is missing or empty")
        before, now = (each.stamps[self._file] for each in (self._last_tried, files))
        was_moved_here = before is not None and now is not None and before.inode != now.inode
        if was_moved_here or new == old or new.rstrip().endswith(f"\n{_END_MARK}"):
            return
        last_key = _last_key(tomllib.loads(f'{old}\n"{_PROBE_KEY}" = 0'))
        if last_key and not _has_key(tomllib.loads(new), last_key):
            raise InvalidInput(
                f"{SETTINGS_FILE} may be half written, since its last key, {'.'.join(last_key)}, is gone: "
                f"if you meant to remove that, end the file with the line `{_END_MARK}`"
            )

    def _adopt(self, loaded: Settings) -> None:
        present = self._services.settings
        names = present.workspaces.keys() | loaded.workspaces.keys()
        changed = sorted(name for name in names if present.workspaces.get(name) != loaded.workspaces.get(name))
        self._services.settings = adopted = present.model_copy(update={"workspaces": loaded.workspaces})
        left_over = [key for key in Settings.model_fields if getattr(adopted, key) != getattr(loaded, key)]
        _RESTART_NEEDED.set(bool(left_over))
        if left_over:
            log.warning("settings.restart_needed", keys=left_over)
        log.info(
            "settings.loaded", workspaces=len(loaded.workspaces), changed=len(changed), first=changed[:_MOST_NAMED]
        )


def _last_key(table: dict[str, Any]) -> list[str] | None:
    """The path of the key before the probe, which was added to the file's last table. If that is empty, its path."""
    if _PROBE_KEY in table:
        return list(table)[-2:-1]
    for name, value in table.items():
        if isinstance(value, dict) and (path := _last_key(value)) is not None:
            return [name, *path]
    return None


def _has_key(table: Any, path: list[str]) -> bool:
    return not path or (isinstance(table, dict) and path[0] in table and _has_key(table[path[0]], path[1:]))
