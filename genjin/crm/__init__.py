"""CRM jobs, and the queue messages that start and end them."""
