"""The ways in: callbacks, the queue consumer and the HTTP API."""
