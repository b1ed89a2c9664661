import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from stream_rec.replay.reader import read_items, read_ratings

NAME = "ml-latest-small"


@pytest.fixture
def folder(tmp_path):
    """Laid out as MovieLens is, with invented rows."""
    home = tmp_path / "site" / NAME
    home.mkdir(parents=True)
    (home / "ratings.csv").write_text("userId,movieId,rating,timestamp\n1,2,4.5,1600000000\n")
    (home / "movies.csv").write_text("movieId,title,genres\n2,Dust,Western\n")
    (home / "tags.csv").write_text("userId,movieId,tag,timestamp\n1,2,dry,1600000000\n")
    shutil.make_archive(home, "zip", home.parent, NAME)
    return home


@pytest.fixture
def publisher(folder, tmp_path, monkeypatch):
    site = folder.parent
    digest = hashlib.md5((site / f"{NAME}.zip").read_bytes()).hexdigest()
    (site / f"{NAME}.zip.md5").write_text(f"MD5 ({NAME}.zip) = {digest}\n")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("STREAM_REC_MOVIELENS_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("STREAM_REC_CACHE", str(tmp_path / "cache"))
        yield site
        server.shutdown()


@pytest.mark.parametrize("suffix", ["", ".zip"])
def test_folder_or_zip_gives_ratings_and_catalogue(folder, suffix):
    data = read_ratings(f"{folder}{suffix}")
    assert data.frame()["rating"].tolist() == [4.5]
    assert read_items(data.catalogue)["title"] == ["Dust"]


def test_a_lone_file_has_no_catalogue(folder):
    assert read_ratings(folder / "ratings.csv").catalogue is None


def test_name_is_downloaded_once(publisher):
    assert read_ratings(NAME).count == 1
    shutil.rmtree(publisher)
    assert read_ratings(NAME).count == 1


@pytest.mark.parametrize("name", [NAME, "ml-100k"], ids=["published", "pinned"])
def test_download_with_a_wrong_checksum_is_not_kept(publisher, tmp_path, name):
    changed = (publisher / f"{NAME}.zip").read_bytes() + b"\0"
    (publisher / f"{name}.zip").write_bytes(changed)
    (publisher / "ml-100k.zip.md5").write_text(hashlib.md5(changed).hexdigest())
    with pytest.raises(ValueError, match="MD5"):
        read_ratings(name)
    assert not list((tmp_path / "cache").rglob("*.zip"))


def test_failed_download_says_what_to_do(publisher):
    with pytest.raises(OSError, match=r"cannot download .*ml-1m.zip.*pass its path"):
        read_ratings("ml-1m")


def test_unknown_source_lists_the_names():
    with pytest.raises(FileNotFoundError, match="ml-100k, ml-1m"):
        read_ratings("ml-100")


def test_folder_without_ratings_says_so(folder):
    (folder / "ratings.csv").unlink()
    with pytest.raises(ValueError, match=r"no file named u\.data or ratings"):
        read_ratings(folder)
