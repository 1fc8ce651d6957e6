"""Inserts in the syntax of another template language, such as `{{ x }}` or `${ x }`. Nothing would fill them in."""

import re
from collections.abc import Iterator

from genjin.expressions.roots import DATA_ROOTS, TIME_ROOTS

_IN_BRACES = re.compile(r"(?P<opening>[$＄] ?[{｛]{1,3}|[{｛]{1,3})(?P<inside>[^{}｛｝\n]{1,200})[}｝]{1,3}")
_PATH = re.compile(rf"(?<![\w.])(?:(?:{'|'.join(DATA_ROOTS)})(?:\.\w|\[)|(?:{'|'.join(TIME_ROOTS)})\b)")
_NAME = re.compile(r"[^\W\d][\w.]*")


def stray_inserts(literal: str, *, for_a_person: bool) -> Iterator[tuple[str, str]]:
    """The message and the fix for each one in `literal`, which is text outside any real insert.

    A bare name counts only in text for a person. Elsewhere it may be meant for another system, such as an SMS template.
    """
    for found in _IN_BRACES.finditer(literal):
        inside, is_one_brace = found["inside"].strip(), len(found["opening"]) == 1
        if _PATH.match(inside) or (not is_one_brace and _PATH.search(inside)):
            meant = inside
        elif for_a_person and not is_one_brace and _NAME.fullmatch(inside):
            meant = f"ctx.{inside}"
        else:
            continue
        yield f"{found[0]} is not an insert, and would be used as it is written", f"write ${{{{ {meant} }}}}"
