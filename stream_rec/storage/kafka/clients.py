"""Making kafka-python's clients: their options, the first connection, and why it failed."""

import os
import threading
import tomllib
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

HEAD_START = 0.25  # seconds that a bootstrap server has before the next is tried as well

DEFAULTS = {
    "client_id": "stream-rec",
    "bootstrap_timeout_ms": 3000,
    "request_timeout_ms": 10_000,
    "reconnect_backoff_max_ms": 1000,
    "metrics_enabled": False,
}
# Options that decide whether an event is lost or doubled; a configuration file cannot set them.
FIXED = {
    "acks": -1,
    "enable_idempotence": True,
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "allow_auto_create_topics": False,
}
LOGIN_ERRORS = (
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)


class Connections(KafkaConnectionManager):
    """kafka-python only logs why a connection failed, and that a quota holds one back."""

    def __init__(self, net: NetworkSelector, **options: Any) -> None:
        self.failure: Exception | None = None
        self._latest: dict[object, Any] = {}  # by node
        super().__init__(net, **options)

    @property
    def is_throttled(self) -> bool:
        return any(
            each.connected and "throttle" in each.paused for each in [*self._latest.values()]
        )

    def get_connection(self, node_id: object, *arguments: Any, **options: Any) -> Any:
        if isinstance(self.failure, LOGIN_ERRORS) and not self.bootstrapped:
            raise self.failure
        connection = super().get_connection(node_id, *arguments, **options)
        if self._latest.get(node_id) is not connection:
            self._latest[node_id] = connection
            connection.close_future.add_errback(self._note, connection, self.broker_version_data)
        return connection

    def _note(self, connection: Any, known_versions: object, error: Exception) -> None:
        """A refusal that arrives together with the end of the connection is never read."""
        greeted = connection.broker_version_data is not known_versions
        in_login = greeted and connection.sasl_enabled and connection.init_future.failed()
        if in_login and isinstance(error, errors.KafkaConnectionError):
            error = errors.SaslAuthenticationFailedError(
                "SASL authentication failed: check the username and password"
            )
        self.failure = error


class Producer(KafkaProducer):
    """A forked child leaves its parent's alone, though it closes itself at every exit."""

    def __init__(self, **options: Any) -> None:
        self._process = os.getpid()
        super().__init__(**options)

    def close(self, *arguments: Any, **options: Any) -> None:
        if os.getpid() == self._process:
            super().close(*arguments, **options | {"timeout": 0})

    def flush(self, timeout: float | None = None) -> None:
        """Nothing: `close` calls this, and would stay open, and send on, if it timed out.

        Whoever needs a record has waited for its receipt.
        """


def connect(kind: Any, servers: list[str], options: dict[str, Any]) -> Any:
    """A client through the first server that answers, which moves to the front of `servers`.

    kafka-python gives all of its time to one server, chosen at random, even if that is silent.
    """
    outcomes: SimpleQueue[Any] = SimpleQueue()
    failures: list[Exception] = []
    won, untried = threading.Lock(), list(servers)

    def attempt(server: str) -> None:
        try:
            client = _bootstrap(kind, server, options)
        except Exception as failure:
            outcomes.put(failure)
        else:
            if won.acquire(blocking=False):
                servers[:] = sorted([*servers], key=lambda each: each != server)
                outcomes.put(client)
            else:
                client.close()

    while len(failures) < len(servers):
        if untried:
            threading.Thread(target=attempt, args=(untried.pop(0),), daemon=True).start()
        with suppress(Empty):
            outcome = outcomes.get(timeout=HEAD_START if untried else None)
            if not isinstance(outcome, Exception):
                return outcome
            failures.append(outcome)
    raise failures[0]


def read_options(path: str) -> dict[str, Any]:
    """A TOML file of kafka-python's options."""
    try:
        options = tomllib.loads(Path(path).read_text("utf-8")) if path else {}
    except tomllib.TOMLDecodeError as error:
        raise ValueError(
            f'{path} must be TOML, such as sasl_mechanism = "PLAIN": {error}'
        ) from None
    ours = {*FIXED, "group_id", "partition_assignment_strategy", "kafka_client"}
    allowed = {*KafkaConsumer.DEFAULT_CONFIG, *KafkaProducer.DEFAULT_CONFIG} - ours
    if refused := sorted(set(options) - allowed):
        raise ValueError(f"{path}: {', '.join(refused)}: not a kafka-python option that may be set")
    return options


def _bootstrap(kind: Any, server: str, options: dict[str, Any]) -> Any:
    """The client has the attribute `connections`."""
    made: list[tuple[KafkaNetClient, Connections]] = []

    def network(**config: Any) -> KafkaNetClient:
        selector = NetworkSelector(**config)
        connections = Connections(selector, **config)
        made.append((KafkaNetClient(selector, connections), connections))
        return made[0][0]

    known = {name: value for name, value in options.items() if name in kind.DEFAULT_CONFIG}
    try:
        client = kind(**known | {"bootstrap_servers": server, "kafka_client": network})
    except Exception as error:
        for opened, connections in made:
            cause = connections.failure
            opened.close()  # or its thread and sockets would stay
            if cause and isinstance(error, errors.KafkaTimeoutError):
                raise (
                    cause if isinstance(cause, errors.KafkaError) else errors.KafkaError(cause)
                ) from None
        raise
    client.connections = made[0][1]
    return client
