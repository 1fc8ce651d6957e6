"""One file per step kind: what an author writes, and what the interpreter does with it."""
