"""Where a deployment's Kafka and Redis are, and the names that keep it apart from others."""

import os
import re
from typing import NamedTuple

from stream_rec.events.checks import InvalidField
from stream_rec.settings import ENVIRONMENT_PREFIX


class Deployment(NamedTuple):
    kafka: str = "localhost:9092"
    redis: str = "redis://localhost:6379"
    topic: str = "ratings"
    prefix: str = "rec"
    kafka_config: str = ""  # a file of client options

    @classmethod
    def of(cls, **given: str | None) -> "Deployment":
        """The environment and then the defaults supply what is not given."""
        found = {name: given.get(name) or os.environ.get(_variable(name)) for name in cls._fields}
        chosen = cls(**{name: value for name, value in found.items() if value})
        if not re.fullmatch(r"[\w.-]{1,200}", chosen.topic, re.ASCII):
            raise InvalidField("topic", chosen.topic, "must be letters, digits, . _ and -")
        if not re.fullmatch(r"[\w.:-]{1,200}", chosen.prefix, re.ASCII):
            raise InvalidField("prefix", chosen.prefix, "must be letters, digits, . : _ and -")
        return chosen

    def __repr__(self) -> str:
        """Without the Redis URL, which may hold a password."""
        return f"Deployment(kafka={self.kafka!r}, topic={self.topic!r}, prefix={self.prefix!r})"

    @property
    def dead_topic(self) -> str:
        return f"{self.topic}.dead"

    @property
    def steps_topic(self) -> str:
        return f"{self.topic}.steps"

    @property
    def group(self) -> str:
        return f"stream-rec.{self.topic}.{self.prefix}"

    def environment(self) -> dict[str, str]:
        """The variables that lead another process to this deployment."""
        return {_variable(name): value for name, value in self._asdict().items()}


def _variable(name: str) -> str:
    return ENVIRONMENT_PREFIX + name.upper()
