"""What the commands that read a CSV file share."""

from pathlib import Path
from typing import Annotated

import typer

from genjin import limits

Encoding = Annotated[str, typer.Option(metavar="NAME", help="Such as gb18030, cp1251 or utf-16.")]


def read_list(file: Path) -> bytes:
    limits.require_within(file.stat().st_size, limits.FILE_BYTES, str(file))
    with file.open("rb") as opened:
        return opened.read(limits.FILE_BYTES + 1)
