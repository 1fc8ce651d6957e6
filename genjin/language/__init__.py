"""What an author writes: a flow's models, and how its YAML is read, compared and drawn."""
