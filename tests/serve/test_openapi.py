"""The API keeps to its OpenAPI document, whatever it is sent."""

import subprocess
import sys
from pathlib import Path

from http_verbs import serving_folder
from services import PATIENCE

from stream_rec.serve.openapi import document

CHECKS = "not_a_server_error,status_code_conformance,response_schema_conformance"


def test_schemathesis_finds_no_server_error(tmp_path):
    with serving_folder(tmp_path / "data") as url:
        line = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json"]
        line += ["--checks", CHECKS, "--phases", "examples,fuzzing", "--max-examples", "12"]
        line += ["--seed", "1", "--generation-database", "none"]
        line += ["--request-timeout", str(PATIENCE), "--suppress-health-check", "too_slow"]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert f"Tested: {sum(map(len, document()['paths'].values()))}" in done.stdout
