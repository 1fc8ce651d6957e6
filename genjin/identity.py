"""The ids that make repeats harmless. They are stored, so how they are made never changes."""

import re

from genjin import limits
from genjin.jsondata import digest

_RESERVED = re.compile(r"[%:#\x00-\x1f\x7f]")
_HASH_LENGTH = 32


def instance_id(workspace: str, flow: str, *key: str) -> str:
    """It is also the Temporal workflow's id, which PostgreSQL and MySQL limit to 255 characters."""
    whole = ":".join(_RESERVED.sub(lambda found: f"%{ord(found[0]):02X}", part) for part in (workspace, flow, *key))
    if len(whole.encode()) <= limits.ID_BYTES:
        return whole
    readable = whole.encode()[: limits.ID_BYTES - _HASH_LENGTH - 1].decode(errors="ignore")
    return f"{readable}#{digest(whole, length=_HASH_LENGTH)}"


def entry_ref(instance: str, *trigger: object) -> str:
    """Names one entry of an instance. A redelivered trigger gives the same."""
    return digest(instance, *trigger, length=20)


def effect_key(ref: str, flow: str, step: str, visit: int) -> str:
    """32 characters, the most that WeCom takes as a message id."""
    return f"{ref}-{digest(flow, step, visit, length=11)}"


def ref_of(key: str) -> str:
    return key.partition("-")[0]


def percentile(*parts: str) -> float:
    """A stable point from 0 up to, but not including, 100."""
    return int(digest(*parts, length=12), 16) / 16**12 * 100
