"""`.genjin/`: what the dev stack keeps in a project, and how other commands find the stack."""

import json
import os
import secrets
from pathlib import Path
from typing import Any

from genjin.errors import Unavailable


class DevFolder:
    def __init__(self, project: Path) -> None:
        self.path = project.absolute() / ".genjin"
        self.addresses_file = self.path / "dev.json"
        self.settings_file = self.path / "dev-settings.json"
        """These settings override `genjin.toml` from the moment that the servers answer."""

    def supplied_settings(self) -> dict[str, Any] | None:
        """The settings that the dev stack supplies, or None if `genjin dev` is not running here."""
        try:
            supplied: dict[str, Any] = json.loads(self.settings_file.read_bytes())
        except FileNotFoundError:
            return None
        if not self._is_locked():
            # Going on with `genjin.toml` alone could send to production what was meant for the dev stack.
            raise Unavailable(
                f"the dev stack of this folder was killed: run `genjin dev` again, or delete {self.settings_file}"
            )
        return supplied

    def secret_key(self) -> str:
        """The key stays the same over restarts, since stored requests are sealed with it."""
        file = self.path / "secret-key"
        if not file.exists():
            write_private(file, secrets.token_hex(32))
        return file.read_text().strip()

    def remove_addresses(self) -> None:
        self.addresses_file.unlink(missing_ok=True)
        self.settings_file.unlink(missing_ok=True)

    def _is_locked(self) -> bool:
        from cli.stack.locking import file_lock  # POSIX only, as the dev stack is

        try:
            with file_lock(self.path / "stack.lock", wait=False):
                return False
        except BlockingIOError:
            return True


def write_private(file: Path, text: str) -> None:
    """Write a file that only its owner can read, and that nobody sees half written."""
    draft = file.with_suffix(".draft")
    with open(draft, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as writing:
        writing.write(text)
    draft.replace(file)
