"""The web console, where operators build, check and watch flows."""
