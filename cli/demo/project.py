"""The demo's project folder."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from importlib import resources
from pathlib import Path

from adapters.settings import SETTINGS_FILE

FLOW = "new-customer"

_SETTINGS = """\
[http]
allow = ["127.0.0.1/32"]    # the webhook that the demo calls

[workspaces.default]
aliases = ["phone", "unionId"]
console_users = {li = ["manage_automation"]}    # who may sign in to the console with WeCom
"""


@contextmanager
def demo_project() -> Iterator[Path]:
    """A temporary folder, made the current one. Variables that could point the demo at real systems are dropped."""
    for name in [name for name in os.environ if name.upper().startswith(("GENJIN_", "TEMPORAL_"))]:
        if name != "GENJIN_TRACEBACK":
            del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="genjin-demo-") as temporary, chdir(temporary):
        Path("flows").mkdir()
        for flow in (resources.files("cli.demo") / "flows").iterdir():
            Path("flows", flow.name).write_bytes(flow.read_bytes())
        Path(SETTINGS_FILE).write_text(_SETTINGS)
        yield Path.cwd()
