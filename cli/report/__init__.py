"""The page that `genjin stats --html` writes."""
