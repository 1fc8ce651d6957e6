"""Wiring of the worker and bridge processes."""
