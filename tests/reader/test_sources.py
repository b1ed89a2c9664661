import hashlib
import shutil
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from stream_rec.replay.reader import read_items, read_ratings
from stream_rec.replay.reader.sources import paths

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


def test_inputs_are_the_files_that_will_be_read(folder):
    assert set(paths(folder)) == {folder / "ratings.csv", folder / "movies.csv"}
    assert set(paths(f"{folder}.zip")) == {folder.with_suffix(".zip")}


def test_daily_files_are_read_as_one(tmp_path):
    days = {
        "log-2020-01-01.csv": "user,item,date\nann,tea,2020-01-01\n",
        "log-2020-01-02.csv": "",
        "log-2020-01-03.csv": "user,item,date\n",
        "log-2020-01-04.csv": "item;date;user;rating\nmug;2020-01-04;bo;4\n",
        "README.txt": "One file a day.",
        "items.csv": "item,title\ntea,Tea\n",
    }
    for name, text in days.items():
        (tmp_path / name).write_text(text)
    for source in (tmp_path, tmp_path / "log-*"):
        frame = read_ratings(source).frame()
        assert (list(frame["user"]), list(frame["item"])) == (["ann", "bo"], ["tea", "mug"])
        assert frame["rating"][1] == 4
    (tmp_path / "log-2020-01-05.csv").write_text("user,sku,date\ncy,tea,2020-01-05\n")
    with pytest.raises(ValueError, match=r"log-2020-01-05\.csv has other columns"):
        read_ratings(tmp_path)


def write_workbook(path, **sheets):
    """The least that makes an .xlsx file."""

    def cell(value):
        is_text = isinstance(value, str)
        return f'<c t="str"><v>{value}</v></c>' if is_text else f"<c><v>{value}</v></c>"

    relation = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationship Id="{0}" Type="' + relation + '/{1}" Target="{2}"/>'
    with zipfile.ZipFile(path, "w") as book:
        main = link.format("main", "officeDocument", "xl/workbook.xml")
        book.writestr("_rels/.rels", f"<Relationships>{main}</Relationships>")
        listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        workbook = f'<workbook xmlns:r="{relation}"><sheets>{listed}</sheets></workbook>'
        book.writestr("xl/workbook.xml", workbook)
        links = "".join(link.format(n, "worksheet", f"worksheets/{n}.xml") for n in sheets)
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        for name, rows in sheets.items():
            data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            sheet = f"<worksheet><sheetData>{data}</sheetData></worksheet>"
            book.writestr(f"xl/worksheets/{name}.xml", sheet)


def test_workbook_gives_its_sheets_of_events_and_its_catalogue(tmp_path, capsys):
    header = ["Customer ID", "StockCode", "Rating", "Date"]
    write_workbook(
        path := tmp_path / "shop.xlsx",
        Notes=[["Exported by hand"]],
        May=[header, [17001, "007", 4.5, 43845.5], [17002, "008", 3, 43846]],
        June=[header, [17001, "008", 2, 43900]],
        Items=[["sku", "name"], ["007", "Thé, vert"]],
    )
    frame = read_ratings(path).frame()
    assert [column[0] for column in frame.values()] == ["17001", "007", 4.5, 1_579_089_600, 0]
    assert "3 events from shop.xlsx (sheet 'May', 'June')" in capsys.readouterr().err
    assert read_items(path) == {"item": ["007"], "title": ["Thé, vert"]}
