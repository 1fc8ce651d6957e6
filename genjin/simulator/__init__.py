"""Flows on a virtual clock, through the production interpreter and routing: `test`, `simulate` and `backtest`."""
