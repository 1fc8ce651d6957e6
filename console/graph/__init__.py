"""A flow drawn with its counts, for the console and for `genjin stats --html`."""
