"""Conditions and `${{ }}` inserts, in CEL. Evaluating one is deterministic and does no I/O."""

from genjin.expressions.evaluate import condition, moment
from genjin.expressions.evaluation import Scope
from genjin.expressions.templates import render

__all__ = ["Scope", "condition", "moment", "render"]
