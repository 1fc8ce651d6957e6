"""Thin deterministic drivers around the interpreter."""
