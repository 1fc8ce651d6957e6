"""The editor, and the checks before publishing."""
