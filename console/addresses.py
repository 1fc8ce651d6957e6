"""How the console's addresses are written. Every page of a workspace is under `/w/WORKSPACE`."""

from urllib.parse import quote, unquote, urlencode

WORKSPACE_PREFIX = "/w/{workspace}"


def address(path: str, /, **query: object) -> str:
    """Parameters that are None or empty are left out."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def workspace_address(workspace: str, path: str = "", /, **query: object) -> str:
    # The server decodes a path before it is matched, so a slash in the name is encoded twice.
    name = workspace.replace("%", "%25").replace("/", "%2F")
    return address(f"/w/{quote(name, safe='')}{quote(path)}", **query)


def workspace_in_path(part: str) -> str:
    return unquote(part)


def own_address(text: str | None) -> str:
    """Where to go next, which must not be another site. Browsers read `//host` and `/\\host` as one."""
    is_own = text and text.startswith("/") and text[1:2] not in ("/", "\\") and text.isprintable()
    return text if text and is_own else "/"
