"""Outgoing HTTP behind the address guard."""
