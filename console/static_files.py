"""The styles, scripts and icons."""

from functools import cache
from pathlib import Path
from zlib import crc32

FOLDERS = {
    "/static/editor": Path(__file__).parent / "editor" / "static",
    "/static": Path(__file__).parent / "static",
}


@cache
def static_address(name: str) -> str:
    """The address changes with the file, so that a browser may keep its copy for good."""
    path = f"/static/{name}"
    prefix = next(prefix for prefix in FOLDERS if path.startswith(f"{prefix}/"))
    content = (FOLDERS[prefix] / path.removeprefix(f"{prefix}/")).read_bytes()
    return f"{path}?v={crc32(content):08x}"
