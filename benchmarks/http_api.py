"""The HTTP API: events posted in batches, then top-10 lists beside the server's empty handler.

    python benchmarks/http_api.py ml-100k

Needs wrk. The rows for Redis need STREAM_REC_KAFKA and STREAM_REC_REDIS (`scripts/services up`),
where a topic and a prefix are made and removed again. The load shares the machine with the server.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import quote

import httpx
import typer
from kafka import KafkaAdminClient

from stream_rec.events import frames
from stream_rec.events.schema import Event, encode
from stream_rec.replay.reader import read_ratings
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.redis.connection import Store

COMMAND = [sys.executable, "-c", "from stream_rec.cli import main; main()"]
BATCH, POSTERS = 1_000, 4
ROW = "{:<8}{:<28}{:>12}{:>9}{:>9}{:>8}"


def main(source: str, seconds: int = 10, connections: int = 32, workers: int = 2) -> None:
    data = read_ratings(source)
    events = list(frames.ratings(data.frame(), data.scale).events())
    users = list({event.user for event in events})
    paths = [f"/users/{quote(user, safe='')}/top" for user in random.sample(users, len(users))]
    os.environ["STREAM_REC_SCALE"] = "{},{}".format(*data.scale)
    items = ["--items", str(data.catalogue)] if data.catalogue else []
    servers = {"folder": over_folder(*items)}
    if "STREAM_REC_REDIS" in os.environ:
        servers["Redis"] = over_redis("--workers", str(workers), *items)
    print(ROW.format("", "", "a second", "p50 ms", "p99 ms", "failed"))
    for name, server in servers.items():
        with server as url:
            for what, rate in post(url, events).items():
                print(ROW.format(name, what, f"{rate:,.0f}", "", "", ""), flush=True)
            for what, asked in {"empty handler": ["/livez"], "top-10": paths}.items():
                wrk(url, asked, 2, connections)  # fills the caches, and lets the learner settle
                print(ROW.format(name, what, *wrk(url, asked, seconds, connections)), flush=True)


def post(url: str, events: list[Event]) -> dict[str, float]:
    bodies = [encode(events[start : start + BATCH]) for start in range(0, len(events), BATCH)]
    with httpx.Client(base_url=url, timeout=120) as http, ThreadPoolExecutor(POSTERS) as threads:

        def send(body: bytes) -> str:
            return http.post("/events", content=body).raise_for_status().json()["token"]

        def wait(token: str) -> None:
            while not http.get("/top", params={"after": token}).raise_for_status().json()["fresh"]:
                pass

        wait(send(bodies[0]))  # everything has started
        started, count = time.perf_counter(), len(events) - BATCH
        tokens = list(threads.map(send, bodies[1:]))
        acknowledged = time.perf_counter() - started
        list(map(wait, tokens[-POSTERS:]))
        listed = time.perf_counter() - started
    return {"events acknowledged": count / acknowledged, "events in the lists": count / listed}


def wrk(url: str, paths: list[str], seconds: int, connections: int) -> list[str]:
    script = Path(__file__).with_suffix(".lua")
    line = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "-s", script, url, "--", "/dev/stdin"]
    done = subprocess.run(line, input="\n".join(paths), capture_output=True, text=True, check=True)
    rate, median, slow, failed = map(float, done.stdout.splitlines()[-1].split())
    return [f"{rate:,.0f}", f"{median:.1f}", f"{slow:.1f}", f"{failed:.0f}"]


@contextmanager
def over_folder(*flags: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder, serve({}, "--data", folder, *flags) as url:
        yield url


@contextmanager
def over_redis(*flags: str) -> Iterator[str]:
    name = f"benchmark-{uuid.uuid4().hex[:8]}"
    deployment = Deployment.of(topic=name, prefix=name)
    with ExitStack() as stack:
        stack.callback(remove, deployment)
        variables = deployment.environment()
        stack.enter_context(running(variables, "consume"))
        yield stack.enter_context(serve(variables, *flags))


def remove(deployment: Deployment) -> None:
    with closing(Store(deployment)) as store:
        start = f"{deployment.prefix}:"
        store.batch(("DEL", start + rest) for rest in store.suffixes(start))
    with closing(KafkaAdminClient(bootstrap_servers=deployment.kafka)) as admin:
        admin.delete_topics([t for t in admin.list_topics() if t.startswith(deployment.topic)])


@contextmanager
def serve(variables: dict[str, str], *flags: str) -> Iterator[str]:
    with running(variables | {"STREAM_REC_API_KEY": ""}, "serve", "--port", "0", *flags) as server:
        yield re.findall(r"http\S+", server.stdout.readline())[0]


@contextmanager
def running(variables: dict[str, str], *arguments: str) -> Iterator[subprocess.Popen]:
    line, environment = [*COMMAND, *arguments], os.environ | variables
    with subprocess.Popen(line, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


if __name__ == "__main__":
    typer.run(main)
