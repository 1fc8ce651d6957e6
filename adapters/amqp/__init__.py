"""RabbitMQ: the consumer of the CRM's queue, and confirmed publishing."""
