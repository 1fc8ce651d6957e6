"""Seeded damage to valid input: to its bytes, and to its values."""

import copy
import itertools
import os
import random
import time

ODD_TEXT = (
    *("", " ", "\x00", "\ud800", "\ufeff", "𝒳", "²", "٣", "-1", "0", "1e999", "9" * 5000, "null", "x" * 3000, "$where"),
    *(
        "a.b",
        "end",
        "0s",
        "99999999999d",
        "1.5h",
        "9999-12-31T23:59:59-12:00",
        "0000-01-01",
        "100%",
        "http://[",
        "../x",
    ),
    *(
        "${{",
        "${{ }}",
        "${{ 1/0 }}",
        "${{ ctx }}",
        "${{ [trigger] }}",
        "${{ now + span('9999999w') }}",
        "true",
        "ctx.x",
    ),
)
ODD_VALUES = (*ODD_TEXT, None, True, 0, -1, 2**63, 10**400, 1.5, 1e308, [], {}, [[]], [None], [{}], {"": {}}, {"on": 1})
_ODD_BYTES = (b"\x00", b"\xff", b"\xed\xa0\x80", b"\t", b"\n", b"\r", b'"', b"\\", b"[" * 2000, b"<a>" * 2000, b"&#0;")
_SYNTAX = (
    b"&a ",
    b"*a",
    b"<<: ",
    b"!!set ",
    b"!!binary ",
    b"? ",
    b"---\n",
    b"]]>",
    b"<!DOCTYPE x>",
    b"NaN",
    b"\\ud800",
)


def rounds(count):
    """A die for each of `count` fixed rounds, or with FUZZ_SECONDS for as many as fit in that time."""
    seconds = float(os.environ.get("FUZZ_SECONDS", 0))
    deadline = time.monotonic() + seconds
    seeds = itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()) if seconds else range(count)
    return map(random.Random, seeds)


def damage_bytes(dice, data):
    for _ in range(dice.randint(1, 3)):
        start = dice.randrange(len(data) + 1)
        piece = data[start : start + dice.choice((0, 1, 1, 5, 40))]
        patch = dice.choice((b"", piece * 2, dice.randbytes(1), dice.choice(_ODD_BYTES), dice.choice(_SYNTAX)))
        data = data[:start] + patch + data[start + len(piece) :]
    return data


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


def damage_values(dice, value, odd=ODD_VALUES):
    """Drop a part, or put an odd value or another part in its place."""
    value = copy.deepcopy(value)
    for _ in range(dice.choice((1, 1, 2))):
        if places := list(_places(value)):
            (holder, key), (other, its_key) = dice.choice(places), dice.choice(places)
            if dice.random() < 0.2:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(other[its_key] if dice.random() < 0.3 else dice.choice(odd))
    return value
