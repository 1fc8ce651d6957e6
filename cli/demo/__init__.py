"""`genjin demo`: a small project, and a story played against it."""
