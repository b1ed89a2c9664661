import polars as pl
import pytest

from stream_rec.events import frames
from stream_rec.events.schema import checked
from stream_rec.replay.reader import read_items

EXPECTED = {
    "item": ["01", "2"],
    "title": ["Café, Le (1995)", "Dust"],
    "categories": [["Action", "Comedy"], []],
}
FORMS = {
    "u.item": (
        "01|Café, Le (1995)|01-Jan-1995||http://x/?a,b|0|1|0|0|0|1" + "|0" * 13 + "\n"
        "2|Dust||||1" + "|0" * 18 + "\n"
    ).encode("latin-1"),
    "movies.dat": "01::Café, Le (1995)::Action|Comedy\n2::Dust::\n".encode("latin-1"),
    "movies.csv": (
        'movieId,title,genres\n01,"Café, Le (1995)",Action|Comedy\n2,Dust,(no genres listed)\n'
    ).encode(),
    "shop.csv": "Price;Name;SKU;Tags\n1,5;Café, Le (1995);01;Action, Comedy\n2;Dust;2;\n".encode(),
    "pandas.tsv": (
        "id\ttitle\tgenres\n01\tCafé, Le (1995)\t['Action', 'Comedy']\n2\tDust\t[]\n"
    ).encode(),
    "joined.tsv": (
        "item\ttitle\tgenre\n01\tCafé, Le (1995)\tAction\n2\tDust\t\n01\tCafé, Le (1995)\tComedy\n"
    ).encode(),
    "items.jsonl": (
        '{"item": "01", "title": "Café, Le (1995)", "categories": ["Action", "Comedy"]}\n'
        '{"item": 2, "title": "Dust"}\n'
    ).encode(),
}


@pytest.mark.parametrize("name", FORMS)
def test_catalogue_is_read_exactly(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    assert read_items(tmp_path / name) == EXPECTED


def test_parquet_lists_are_categories(tmp_path):
    pl.DataFrame(EXPECTED).write_parquet(tmp_path / "items.parquet")
    assert read_items(tmp_path / "items.parquet") == EXPECTED


@pytest.mark.parametrize("separator", ["::", "\t"])
def test_a_title_may_start_with_a_quote(tmp_path, separator):
    (tmp_path / "movies").write_text(separator.join(["1", '"Great" Cats', "Musical\n"]))
    assert read_items(tmp_path / "movies")["title"] == ['"Great" Cats']


def test_bad_rows_are_counted_and_the_rest_pass_the_checks_of_set_items(tmp_path, capsys):
    rows = f"1,{'x' * 5000},Yes\n2,,false\n3,c,\n4,d,perhaps\n,e,no\n"
    (tmp_path / "a.csv").write_text("item,title,hidden\n" + rows)
    events = [checked(e, (0, 5)) for e in frames.item_events(read_items(tmp_path / "a.csv"))]
    assert [(e.item, e.hidden) for e in events] == [("1", True), ("2", False), ("3", None)]
    assert capsys.readouterr().err.count("refused") == 2


def test_ratings_are_not_taken_for_a_catalogue(tmp_path):
    (tmp_path / "u.data").write_text("1\t2\t3\t881250949\n")
    with pytest.raises(ValueError, match="needs a header"):
        read_items(tmp_path / "u.data")
