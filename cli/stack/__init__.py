"""Temporal, MongoDB and RabbitMQ as local processes, for development and tests."""
