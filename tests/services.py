"""Kafka and Redis for the tests, and learners to run on them."""

import json
import os
import select
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from stream_rec.consumers.learner import Learner
from stream_rec.events import Event
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.kafka.producer import produce

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-P", "-c", "from stream_rec.cli import main; main()"]
PATIENCE = 240  # generous: the first learner on a machine compiles its kernels


class Unavailable(Exception):
    pass


class Local:
    """Servers of `scripts/services` in a folder of their own, which a test may stop and start."""

    def __init__(self, folder, *flags):
        self.folder = folder
        self._flags = [*flags, "--dir", str(folder)]

    def up(self):
        exported = (word.split("=", 1) for word in shlex.split(self._run("up")) if "=" in word)
        return {name.removeprefix("STREAM_REC_").lower(): value for name, value in exported}

    def ports(self, server):
        return json.loads((self.folder / server / "ports").read_text())

    def fail_over(self):
        self._run("failover")

    def kill(self):
        self._run("kill")

    @contextmanager
    def running(self):
        try:
            yield self.up()
        finally:
            self.kill()

    def _run(self, action):
        script = [sys.executable, ROOT / "scripts" / "services", action, *self._flags]
        done = subprocess.run(script, capture_output=True, text=True)
        if done.returncode:
            raise Unavailable(done.stderr.strip())
        return done.stdout


class Name:
    """An address that can be pointed at another port, as a DNS name can. Connections stay open."""

    def __init__(self, port):
        self.port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                caller, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(caller,), daemon=True).start()

    def _serve(self, caller):
        with caller, suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as to:
            peer = {caller: to, to: caller}
            while data := (ready := select.select([*peer], [], [])[0][0]).recv(1 << 16):
                peer[ready].sendall(data)


@contextmanager
def anywhere(folder):
    """Addresses from the environment, else of containers, else of `scripts/services`."""
    given = {name: os.environ.get(f"STREAM_REC_{name.upper()}") for name in ("kafka", "redis")}
    with ExitStack() as stack:
        if all(given.values()):
            yield given
        elif _docker_runs():
            yield _containers(stack)
        else:
            yield stack.enter_context(Local(folder).running())


def wait_until_ready(kafka):
    """A broker that has just started, or woken, listens some seconds before it can do all this."""

    def use():
        with closing(Broker(Deployment(kafka, topic=f"ready-{uuid.uuid4().hex[:10]}"))) as broker:
            broker.ensure_topic(broker.deployment.topic)
            produce(broker, [Event("ann", "heat")], 1)
            broker.committed()

    retry(use)


def _docker_runs():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except docker.errors.DockerException:
        return False


def _containers(stack):
    from testcontainers.kafka import KafkaContainer
    from testcontainers.redis import RedisContainer

    kafka = KafkaContainer("confluentinc/cp-kafka:7.9.0").with_kraft()
    kafka.with_env("KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS", "1000")
    kafka.with_env("KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS", "0")
    kafka, redis = stack.enter_context(kafka), stack.enter_context(RedisContainer("redis:8"))
    address = f"{redis.get_container_host_ip()}:{redis.get_exposed_port(6379)}"
    return {"kafka": kafka.get_bootstrap_server(), "redis": f"redis://{address}"}


def eventually(condition, patience=PATIENCE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {patience} s"
        time.sleep(0.02)
    return value


def retry(check):
    """The result of `check()`, once its assertions hold and the services answer it."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(AssertionError, ConnectionError):
            return check()
        time.sleep(0.1)
    return check()


class InThread:
    """Runs a learner or a trainer. `stop` raises whatever ended it."""

    def __init__(self, worker, *arguments, **options):
        self.worker, self.error = worker, None
        self._thread = threading.Thread(target=self._run, args=(arguments, options), daemon=True)
        self._thread.start()

    def _run(self, arguments, options):
        try:
            self.worker.run(*arguments, **options)
        except BaseException as error:
            self.error = error

    def join(self):
        self._thread.join(PATIENCE)
        assert not self._thread.is_alive()
        error, self.error = self.error, None
        if error:
            raise error

    def stop(self):
        self.worker.stop()
        self.join()


def catch_up(deployment, partitions=None, skip_gap=False, **settings):
    """Run a learner until it has learned the whole topic."""
    learner = InThread(Learner(deployment, settings, partitions), True, skip_gap)
    try:
        learner.join()
    finally:
        learner.stop()


class Process(subprocess.Popen):
    """A `stream-rec` command on a deployment, with its log in a file."""

    def __init__(self, deployment, log, *arguments, python=sys.executable):
        self._log = log
        with log.open("a") as file:
            environment = os.environ | deployment.environment()
            super().__init__(
                [python, *COMMAND[1:], *arguments], env=environment, stdout=file, stderr=file
            )

    def log(self):
        return self._log.read_text()

    def crash(self):
        self.send_signal(signal.SIGKILL)
        self.wait()
