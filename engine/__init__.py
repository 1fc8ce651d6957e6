"""The router, the reconciler, and the operations that the CLI and the HTTP API share."""
