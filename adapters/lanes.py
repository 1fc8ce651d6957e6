"""The three lanes that work goes in. Each has its own queues in MongoDB and its own task queue in Temporal."""

from typing import Literal, get_args

Lane = Literal["live", "bulk", "jobs"]
LANES: tuple[Lane, ...] = get_args(Lane)
