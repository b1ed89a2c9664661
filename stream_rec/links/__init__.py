"""How a `Client` reaches a deployment: through Kafka and Redis, or through the HTTP API."""
