"""The core: events, the flow language, the interpreter and routing. It does no I/O."""
