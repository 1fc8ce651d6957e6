"""The company's tag library. WeCom takes ids, and people write names."""

import re
from collections.abc import Sequence

from adapters.wecom.api import Api
from adapters.wecom.notes import Notes
from genjin.durations import MINUTE
from genjin.errors import PermanentError
from genjin.language.problems import closest

# Tags of a rule group have ids, but are not in the library's list.
_TAG_ID = re.compile(r"et[\w-]{20,}", re.ASCII)

_Library = list[list[str]]


async def tag_ids(api: Api, names: Sequence[str]) -> list[str]:
    if all(map(_TAG_ID.fullmatch, names)):
        return list(names)
    notes, note = api.services.get(Notes), f"tags:{api.workspace}"
    library = await notes.get(note) or []
    # A tag may have been made since the library was read.
    if any(len(_matches(library, name)) != 1 for name in names):
        library = await _read_library(api)
        await notes.put(note, library, MINUTE)
    return [_only_match(library, name) for name in names]


async def _read_library(api: Api) -> _Library:
    answer = await api.post("externalcontact/get_corp_tag_list", {}, repeatable=True)
    return [
        [tag["id"], tag["name"], f"{group['group_name']}/{tag['name']}"]
        for group in answer.get("tag_group") or []
        for tag in group.get("tag") or []
        if not tag.get("deleted")
    ]


def _matches(library: _Library, name: str) -> _Library:
    return [[name]] if _TAG_ID.fullmatch(name) else [spellings for spellings in library if name in spellings]


def _only_match(library: _Library, name: str) -> str:
    found = _matches(library, name)
    if len(found) > 1:
        choices = " or ".join(spellings[-1] for spellings in found[:5])
        raise PermanentError("ambiguous_tag", f"several groups have the tag {name!r}: write {choices}")
    if not found:
        near = closest(name, (spellings[1] for spellings in library))
        advice = f"did you mean {near!r}?" if near else "create it in the admin console"
        raise PermanentError("no_such_tag", f"the tag library has no {name!r}: {advice}")
    return found[0][0]
