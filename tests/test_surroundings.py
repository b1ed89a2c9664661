"""The command where the home cannot be written, and where names and pipes are not UTF-8."""

import hashlib
import json
import os
import subprocess
import sys
import threading
import tomllib
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

from services import COMMAND, ROOT

TITLE = "千と千尋の神隠し é 😀"


def run(*arguments, **environment):
    done = subprocess.run(arguments, env=os.environ | environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


def test_the_version_is_the_projects():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run(*COMMAND, "--version").decode().split() == ["stream-rec", version]


def test_any_title_and_any_file_name_pass_through_a_windows_1252_pipe(tmp_path):
    def stream_rec(*arguments):
        return run(*COMMAND, *arguments, PYTHONIOENCODING="cp1252")

    events, items, model, report, lists = (
        tmp_path / os.fsdecode(b"caf\xe9" + end)
        for end in (b".csv", b"-items.csv", b".model", b".html", b".parquet")
    )
    rows = (f"u{at % 9},i{at % 10},5,{1_600_000_000 + at}\n" for at in range(40))
    events.write_text("user,item,rating,timestamp\n" + "".join(rows))
    items.write_text("item,title\n" + "".join(f"i{at},{TITLE}\n" for at in range(10)), "utf-8")
    outputs = "--json", "--save", model, "--report", report
    assert json.loads(stream_rec("replay", events, "--items", items, *outputs))["events"] == 40
    assert "caf" in report.read_text("utf-8")

    as_json = stream_rec("top", "ann", "--model", model, "--json")
    assert json.loads(as_json.decode("ascii"))["items"][0]["title"] == TITLE
    as_text = stream_rec("top", "ann", "--model", model).decode("cp1252")
    assert r"\u5343" in as_text and "é" in as_text
    stream_rec("top", "--all", "--model", model, "--out", lists)
    assert lists.read_bytes().startswith(b"PAR1")


WITHOUT_A_HOME = """
import sys
from stream_rec.kernels import cache
from stream_rec.replay.reader import downloads, read_ratings

downloads.ARCHIVES["ml-latest-small"] = sys.argv[1]
assert read_ratings("ml-latest-small").count == 2
(cache._folder() / "kernel").write_text("")
"""


def test_kernels_downloads_and_the_reader_need_no_home(tmp_path, monkeypatch):
    with zipfile.ZipFile(archive := tmp_path / "ml-latest-small.zip", "w") as packed:
        rows = "userId,movieId,rating,timestamp\n1,1,4.0,964982703\n1,3,4.5,964981247\n"
        packed.writestr("ml-latest-small/ratings.csv", rows)
    for name in ("NUMBA_CACHE_DIR", "STREAM_REC_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        run(
            *(sys.executable, "-c", WITHOUT_A_HOME, hashlib.md5(archive.read_bytes()).hexdigest()),
            HOME=str(archive),  # not even root can make a folder in a file
            STREAM_REC_MOVIELENS_URL=f"http://127.0.0.1:{server.server_port}",
        )
        server.shutdown()
