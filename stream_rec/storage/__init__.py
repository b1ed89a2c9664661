"""Where events and state are kept: a model file, a data folder, Kafka and Redis."""
