"""Builds HTML. Every string is escaped, unless `tag` made it."""

from html import escape


class Html(str):
    __slots__ = ()


def tag(name: str, *children: object, **attributes: object) -> Html:
    """`name` may carry classes, as in `td.number`. A child that is None is left out."""
    element, *classes = name.split(".")
    given = ({"class": " ".join(classes)} if classes else {}) | attributes
    written = "".join(f' {key.replace("_", "-")}="{escape(str(value))}"' for key, value in given.items())
    inside = "".join(c if isinstance(c, Html) else escape(str(c)) for c in children if c is not None)
    return Html(f"<{element}{written}>{inside}</{element}>")


def percent(part: int, whole: int) -> str:
    """It is rounded, but never to 0% if there are some, or to 100% if some are missing."""
    if not whole:
        return "-"
    share = 100 * part / whole
    return "<1%" if 0 < share < 1 else ">99%" if 99 < share < 100 else f"{share:.0f}%"


def bar(part: int, whole: int) -> Html:
    return tag("svg.bar", tag("rect", width=f"{100 * part / (whole or 1):.1f}%", height="100%"), aria_hidden="true")
