"""What a worker does by itself: routing events, starting workflows and repairing."""
