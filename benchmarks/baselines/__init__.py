"""The same work without genjin, behind the same HTTP routes and queue."""
