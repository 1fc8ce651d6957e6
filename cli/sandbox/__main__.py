"""The sandbox as a process, on loopback only."""

from pathlib import Path
from typing import Annotated

import typer
import uvicorn

from cli.sandbox.app import Sandbox
from cli.sandbox.company import CORP_ID
from genjin.errors import GenjinError


def main(
    port: Annotated[int, typer.Option()],
    state: Annotated[Path | None, typer.Option(help="A file that keeps everything over a restart.")] = None,
    callback_url: Annotated[str | None, typer.Option(help="The bridge's /wecom/WORKSPACE address.")] = None,
    auto_tap: Annotated[bool, typer.Option(help="Employees send each task at once.")] = False,
    corp_id: str = CORP_ID,
) -> None:
    try:
        sandbox = Sandbox(callback_url=callback_url, state=state, auto_tap=auto_tap, corp_id=corp_id)
    except (GenjinError, OSError) as error:
        raise SystemExit(str(error)) from None
    uvicorn.run(sandbox, host="127.0.0.1", port=port, lifespan="off", log_level="warning", timeout_graceful_shutdown=1)


if __name__ == "__main__":
    typer.run(main)
