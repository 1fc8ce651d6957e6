"""What a person reads: lists, why, stats and metrics."""
