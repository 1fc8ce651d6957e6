"""MongoDB: the connection, and one module per collection."""
