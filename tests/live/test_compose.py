"""The compose file is valid, and its commands work. No test here starts a container."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from services import PATIENCE, ROOT, eventually


@pytest.fixture(scope="module")
def compose():
    """The services, as Docker Compose understands the file."""
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    plain = {name: value for name, value in os.environ.items() if "STREAM_REC" not in name}
    try:
        subprocess.run([*program, "version"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        if os.environ.get("CI"):
            raise
        pytest.skip("Docker Compose is not installed")
    config = subprocess.check_output([*program, "config", "--format", "json"], cwd=ROOT, env=plain)
    return json.loads(config.replace(b"$$", b"$"))["services"]


def test_ports_are_on_loopback_and_data_is_on_volumes(compose):
    ports = [port for service in compose.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 3
    assert all(compose[name]["volumes"] for name in ("kafka", "redis"))
    assert "--appendonly yes --maxmemory-policy noeviction" in " ".join(compose["redis"]["command"])


def test_its_commands_turn_an_event_into_a_list(compose, deployment, connect, tmp_path):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def here(words, port):
        return [word.replace("0.0.0.0", "127.0.0.1").replace("8000", port) for word in words]

    def is_healthy():
        check = here(compose["api"]["healthcheck"]["test"][1:], port)
        return subprocess.run(check, env=variables, capture_output=True).returncode == 0

    with ExitStack() as stack:
        running, log = [], stack.enter_context((tmp_path / "log").open("w"))
        for service in (compose[name] for name in ("learner", "trainer", "api")):
            variables = os.environ | service["environment"] | deployment.environment() | path
            command = here(service["command"], "0")
            running.append(subprocess.Popen(command, env=variables, cwd=tmp_path, stdout=log))
            stack.callback(running[-1].wait, PATIENCE)
            stack.callback(running[-1].terminate)
        port = eventually(lambda: re.search(r":(\d+) ", (tmp_path / "log").read_text()))[1]
        api = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE)
        stack.enter_context(api)
        client = connect()
        eventually(lambda: client.status().learners)  # from here on the API has a replica to load
        eventually(is_healthy)
        assert api.get("/users/ann/top").status_code == 401

        api.headers["Authorization"] = "Bearer " + (tmp_path / "api-key").read_text().strip()
        pairs = [("ann", "heat"), ("bo", "heat"), ("bo", "alien")]
        events = [{"user": user, "item": item, "rating": 5} for user, item in pairs]
        assert client.wait(api.post("/events", json=events).json()["token"])
        assert [entry["item"] for entry in api.get("/users/ann/top").json()["items"]] == ["alien"]
        assert client.status().partitions == 6
        assert [process.poll() for process in running] == [None] * 3
