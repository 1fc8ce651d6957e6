"""The stated limits on input."""

from genjin.errors import TooLarge

KIB = 1024
MIB = 1024 * KIB

REQUEST_BYTES = 1 * MIB
EVENT_BYTES = 256 * KIB
NESTING_DEPTH = 64
FLOW_BYTES = 256 * KIB
FLOW_STEPS = 500
DEFINITION_BYTES = 512 * KIB
"""A flow with every flow that it calls, as JSON. With a trigger and a saved state, it must fit Temporal's 2 MiB."""
CONTEXT_BYTES = 256 * KIB
EXPRESSION_WORK_BYTES = 32 * MIB
"""What one condition, or the inserts of one value, may read and build. `genjin.expressions.costs` counts it."""
EXPRESSION_LOOP_ITEMS = 10_000
INSERTED_BYTES = 1 * MIB
RESPONSE_BYTES = 5 * MIB
FILE_BYTES = 200 * MIB
ID_BYTES = 200


def describe_size(limit: int) -> str:
    for unit, name in ((MIB, "MiB"), (KIB, "KiB")):
        if limit % unit == 0:
            return f"{limit // unit} {name}"
    return f"{limit} bytes"


def require_within(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise TooLarge(f"{what} is over the limit of {describe_size(limit)}")
