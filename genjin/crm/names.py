"""The settings give the CRM's own name for each name that genjin assumes, in messages and in documents alike."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from genjin.errors import InvalidInput

Names = Mapping[str, str]
"""For one kind of object: genjin's name of each key, and the CRM's."""

Renames = dict[str, dict[str, str]]
"""As the settings have it: a table for each kind of object, which lists only the names that differ."""

EVERYWHERE = "all"


def resolve_names(assumed: Mapping[str, Iterable[str]], renames: Renames) -> dict[str, Names]:
    """The CRM's name for every assumed name. A table's own entry wins over one in the table `all`."""
    known = {table: list(names) for table, names in assumed.items()}
    known[EVERYWHERE] = sorted({name for names in known.values() for name in names})
    for table, given in renames.items():
        if table not in known:
            raise InvalidInput(f"there is no table {table}: use one of {', '.join(known)}")
        for name in given.keys() - set(known[table]):
            raise InvalidInput(f"{table}.{name}: on the left goes genjin's name, one of {', '.join(known[table])}")
    return {table: _table(table, known[table], renames) for table in assumed}


def _table(table: str, names: list[str], renames: Renames) -> Names:
    given = renames.get(EVERYWHERE, {}) | renames.get(table, {})
    taken: dict[str, str] = {}
    for name in names:
        theirs = given.get(name, name)
        if not theirs:
            raise InvalidInput(f"{table}.{name} is empty")
        if theirs in taken:
            raise InvalidInput(f"in {table}, {taken[theirs]} and {name} would both be called {theirs}")
        taken[theirs] = name
    return {name: theirs for theirs, name in taken.items()}


def plain_spelling(name: str) -> str:
    """The same for `wsId`, `_wsId` and `ws_id`."""
    return name.lower().replace("_", "").replace("-", "")


def closest(name: str, candidates: Iterable[str]) -> str | None:
    by_spelling = {plain_spelling(candidate): candidate for candidate in candidates}
    found = get_close_matches(plain_spelling(name), by_spelling, n=1, cutoff=0.75)
    return by_spelling[found[0]] if found else None
