"""The company's tag library. WeCom takes ids, and people write names."""

import re
from collections.abc import Sequence

from cachetools import TTLCache

from adapters.clock import monotonic_ms
from adapters.services import Service, Services
from adapters.wecom.api import Api
from genjin.customers.record import Tag
from genjin.durations import MINUTE
from genjin.errors import PermanentError
from genjin.language.problems import closest

# The tags of a rule group are not in the library, so what looks like an id is passed on for WeCom to judge.
_TAG_ID = re.compile(r"(et|st)[\w-]{20,}", re.ASCII)

_Library = list[tuple[str, str, str]]
"""Each tag's three spellings: its id, its name, and `group/name`."""


class _Libraries(Service):
    def __init__(self, services: Services) -> None:
        self.by_workspace: TTLCache[str, _Library] = TTLCache(1000, MINUTE, monotonic_ms)


async def find_tags(api: Api, names: Sequence[str]) -> list[Tag]:
    libraries = api.services.get(_Libraries).by_workspace
    library = libraries.get(api.workspace, [])
    # A tag may have been made or renamed since the library was read.
    if any(len(_matches(library, name)) != 1 for name in names):
        library = libraries[api.workspace] = await _read_library(api)
    return [_only_match(library, name) for name in names]


async def tag_names(api: Api) -> dict[str, str]:
    """The tags' present names, by their ids."""
    return {tag_id: name for tag_id, name, _ in await _read_library(api)}


async def _read_library(api: Api) -> _Library:
    answer = await api.post("externalcontact/get_corp_tag_list", {}, repeatable=True)
    return [
        (tag["id"], tag["name"], f"{group['group_name']}/{tag['name']}")
        for group in answer.get("tag_group") or []
        for tag in group.get("tag") or []
        if not tag.get("deleted")
    ]


def _matches(library: _Library, name: str) -> _Library:
    return [spellings for spellings in library if name in spellings]


def _only_match(library: _Library, name: str) -> Tag:
    found = _matches(library, name)
    if len(found) > 1:
        choices = " or ".join(spellings[-1] for spellings in found[:5])
        raise PermanentError("ambiguous_tag", f"several groups have the tag {name!r}: write {choices}")
    if not found and _TAG_ID.fullmatch(name):
        return Tag(id=name)
    if not found:
        near = closest(name, (spellings[1] for spellings in library))
        advice = f"did you mean {near!r}?" if near else "create it in the admin console"
        raise PermanentError("no_such_tag", f"the tag library has no {name!r}: {advice}")
    return Tag(id=found[0][0], name=found[0][1])
