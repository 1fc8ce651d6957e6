"""Commands, the dev stack and the WeCom sandbox."""
