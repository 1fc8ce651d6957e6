"""Reads flow files, and finds every mistake in them in one run."""

from genjin.check.loading import InvalidFlow, LoadedFlow, load_flow, load_flows
from genjin.language.problems import Problem

__all__ = ["InvalidFlow", "LoadedFlow", "Problem", "load_flow", "load_flows"]
