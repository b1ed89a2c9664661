"""What gets installed, and what importing it costs."""

import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_folder_of_source_is_packaged():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join([package, *init.parent.relative_to(ROOT / folder).parts])
        for package, folder in setuptools["package-dir"].items()
        for init in (ROOT / folder).rglob("__init__.py")
    }
    assert found == set(setuptools["packages"])


def test_help_names_the_commands_without_loading_the_engine():
    command = [sys.executable, "-X", "importtime", "-c", "import stream_rec.cli as c; c.main()"]
    done = subprocess.run([*command, "--help"], capture_output=True, text=True, check=True)
    assert "replay" in done.stdout
    assert "numpy" not in done.stderr
