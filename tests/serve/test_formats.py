"""Data folders of released formats, as make_fixture.py wrote them."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from stream_rec import Recommender
from stream_rec.storage.folder import FORMAT, Folder


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_a_folder_of_every_released_format_opens(tmp_path, format):
    archive = Path(__file__).with_name("fixtures") / f"data-folder-{format}.zip"
    shutil.unpack_archive(archive, tmp_path)
    with closing(Folder(tmp_path, None)) as folder:
        model = Recommender.of(folder.core)
    assert (model.settings.scale, model.users()) == ((0, 10), ["ann", "bo"])
    assert [rated[:2] for rated in model.history("ann")] == [("heat", 9)]
    assert [rated[:2] for rated in model.history("bo")] == [
        ("heat", 10),
        ("alien", 8),
        ("up", None),
    ]
    assert [item.title for item in model.items(["heat", "alien"])] == ["Heat", "Alien 👽"]
    assert {entry.item for entry in model.recommend("ann")} == {"alien", "up", 7}
