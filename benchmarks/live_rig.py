"""What the live benchmarks share: services of their own, processes on them, and the data."""

import os
import random
import re
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote

import httpx

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from live import streams
from services import Local, Process, eventually

from stream_rec import Client
from stream_rec.events import frames
from stream_rec.replay.reader import read_ratings
from stream_rec.storage.deployment import Deployment


class Rig:
    def __init__(self, stack, *redis_flags):
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.kafka = Local(self.folder, "kafka")
        self.redis = Local(self.folder, "redis", *redis_flags)
        self._stack, self.python = stack, sys.executable
        self._addresses = stack.enter_context(self.kafka.running())
        self._addresses |= stack.enter_context(self.redis.running())
        self.renew()

    def renew(self):
        """Move on to an empty topic and prefix."""
        name = uuid.uuid4().hex[:8]
        self.deployment = Deployment(**self._addresses, topic=name, prefix=name)
        self.client = self._stack.enter_context(Client(*self.deployment[:4], timeout=600))

    def start(self, *arguments):
        log = self.folder / f"{uuid.uuid4().hex}.log"
        process = Process(self.deployment, log, *map(str, arguments), python=self.python)
        self._stack.callback(process.crash)
        return process

    def environment(self):
        return os.environ | self.deployment.environment()

    def run(self, *arguments):
        if (process := self.start(*arguments)).wait():
            sys.exit(process.log())

    @contextmanager
    def serving(self, *flags):
        """Yields the server's process, once it is healthy, and an HTTP client for it."""
        server = self.start("serve", "--port", 0, *flags)
        url = eventually(lambda: re.findall(r"http://\S+", server.log()))[0]
        with httpx.Client(base_url=url, timeout=120) as http:
            eventually(lambda: http.get("/healthz").is_success)
            try:
                yield server, http
            finally:
                server.terminate()  # unlike a kill, this ends its workers too
                server.wait()

    def learners(self, count, partitions):
        """Start learners, and wait until they have shared out the partitions."""
        started = [self.start("consume", "--partitions", partitions) for _ in range(count)]
        eventually(lambda: self.client.status().learners == count)
        return started


@contextmanager
def rig(cluster=False, sentinel=False):
    with ExitStack() as stack:
        live = Rig(stack, *["--cluster"] * cluster, *["--sentinel"] * sentinel)
        live.client.apply(streams.mixed(300))  # so that no measurement waits for the compiler
        live.run("consume", "--until-idle", "--scale", "0,5")
        live.renew()
        yield live


def read_events(source, limit=None):
    """The file's events in time order, with its scale set for the processes to come."""
    data = read_ratings(source, quiet=True)
    os.environ["STREAM_REC_SCALE"] = "{},{}".format(*data.scale)
    return list(frames.ratings(data.frame(), data.scale).events())[:limit]


def top_paths(events):
    """Of each user's list, in a random order."""
    paths = sorted({f"/users/{quote(str(event.user), safe='')}/top" for event in events})
    return random.Random(0).sample(paths, len(paths))


def wrk(http, paths, seconds):
    """Ask for the paths in turn over 32 connections, and describe the outcome."""
    script, url = Path(__file__).with_name("paths.lua"), str(http.base_url)
    line = ["wrk", "-t1", "-c32", f"-d{seconds}", "-s", script, url, "--", "/dev/stdin"]
    printed = subprocess.check_output(line, input="\n".join(paths), text=True)
    rate, median, slow, failed = map(float, printed.splitlines()[-1].split())
    return f"{rate:,.0f}/s, p50 {median:.1f} ms, p99 {slow:.1f} ms, {failed:.0f} failed"


def resident_megabytes(process):
    """0 if the process has just died. Needs Linux."""
    found = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) / 1e3 if found else 0


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()  # Linux
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def percentile(values, percent):
    return sorted(values)[min(len(values) * percent // 100, len(values) - 1)]


def row(label, value):
    print(f"{label:<52}{value}", flush=True)
