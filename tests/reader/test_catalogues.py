import polars as pl
import pytest

from stream_rec.events import frames
from stream_rec.events.schema import checked
from stream_rec.replay.reader import read_items, read_ratings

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
    "recbole.item": (
        "item_id:token\ttitle:token_seq\tclass:token_seq\n"
        "01\tCafé, Le (1995)\tAction Comedy\n2\tDust\t\n"
    ).encode(),
    "wrapped.json": (
        '{"count": 2, "data": {"products": [{"id": "01", "name": "Café, Le (1995)", '
        '"tags": ["Action", "Comedy"]}, {"id": 2, "name": "Dust"}]}}'
    ).encode(),
    "pasted.md": (
        '```csv\nitem,title,genres\n01,"Café, Le (1995)",Action|Comedy\n2,Dust,\n```\n'
    ).encode(),
    "items.jsonl": (
        '{"item": "01", "title": "Café, Le (1995)", "categories": ["Action", "Comedy"]}\n'
        '{"item": 2, "title": "Dust"}\n'
    ).encode(),
}


@pytest.mark.parametrize("name", FORMS)
def test_catalogue_is_read_exactly(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    prices = {"attributes": [{"Price": 1.5}, {"Price": 2}]} if name == "shop.csv" else {}
    assert read_items(tmp_path / name) == EXPECTED | prices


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


TITLES = {
    "gbk": ["霸王别姬", "大话西游", "让子弹飞"],
    "shift_jis": ["千と千尋の神隠し", "七人の侍"],
    "cp1251": ["Брат", "Ирония судьбы"],
    "latin-1": ["Misérables, Les (1995)", "Cérémonie, La (1995)", "Á köldum klaka (1994)"],
    "utf-16": ["Amélie", "七人の侍"],
}


@pytest.mark.parametrize("encoding", TITLES)
def test_encoding_is_detected(tmp_path, encoding):
    rows = "".join(f"{at}\t{title}\n" for at, title in enumerate(TITLES[encoding]))
    (tmp_path / "a").write_bytes(f"item\ttitle\n{rows}".encode(encoding))
    assert read_items(tmp_path / "a")["title"] == TITLES[encoding]


@pytest.mark.parametrize("title", ["Á köldum klaka (Cold Fever) (1994)", "Niño", "Mãe", "Guðrún"])
def test_western_text_is_not_taken_for_a_neighbour(tmp_path, title):
    (tmp_path / "a").write_bytes(f"item,title\n1,{title}\n2,Dust\n".encode("cp1252"))
    assert read_items(tmp_path / "a")["title"] == [title, "Dust"]


@pytest.mark.parametrize("separator", [";", "|", "\t"])
@pytest.mark.parametrize("above", ["Films, all shops\n", "Films\nMay, June\n\n"])
def test_title_rows_do_not_choose_the_separator(tmp_path, separator, above):
    titles = ["Rock, The", "Net, The", "Dust", "Fan, The"]
    rows = "".join(f"{at};{title};Action, Drama\n" for at, title in enumerate(titles))
    (tmp_path / "a").write_text(above + rows.replace(";", separator))
    assert read_items(tmp_path / "a")["title"] == titles


def test_a_header_over_nothing_but_text_is_no_item(tmp_path):
    (tmp_path / "a").write_text("sku,brand\na,Acme\n")
    assert read_items(tmp_path / "a") == {"item": ["a"], "attributes": [{"brand": "Acme"}]}


def test_full_width_prices_are_numbers(tmp_path):
    (tmp_path / "a").write_text("item,price\na,１２．５\nb,￥１，２００\nc,300円\n", "utf-8")
    assert [row["price"] for row in read_items(tmp_path / "a")["attributes"]] == [12.5, 1200, 300]


def test_row_with_attributes_and_no_id_is_counted(tmp_path, capsys):
    (tmp_path / "a").write_text("item,price\na,1\n,2\n,\n")
    assert read_items(tmp_path / "a")["item"] == ["a"]
    assert "1 row: has no item" in capsys.readouterr().err


def test_expiry_that_can_be_read_two_ways_names_the_flag(tmp_path):
    (tmp_path / "a").write_text("item,expires\na,01/02/2031\n")
    with pytest.raises(ValueError, match=r"two ways.*--date-order"):
        read_items(tmp_path / "a")
    assert read_items(tmp_path / "a", date_order="dmy")["expires"] == [1_927_670_400]


def test_encoding_can_be_given(tmp_path):
    (tmp_path / "a").write_bytes("item,title\n1,Café\n".encode("cp850"))
    assert read_items(tmp_path / "a", encoding="cp850")["title"] == ["Café"]
    for wrong in ("utf-8", "no-such"):
        with pytest.raises(ValueError, match=f"cannot be read as {wrong}.*--encoding"):
            read_items(tmp_path / "a", encoding=wrong)


def test_other_columns_are_attributes_of_their_own_types(tmp_path, capsys):
    (tmp_path / "a.csv").write_text(
        "sku;name;Description;expires;price;kg;zip;sale;country;html\n"
        f"a;Tea;Green;2031-02-01;$1,299.50;0,5;01234;yes;FR|DE;{'x' * 300}\n"
        "b;Mug;;;12;1.200;56789;no;FR;<b>\n"
    )
    tea, mug = (checked(e, (0, 5)) for e in frames.item_events(read_items(tmp_path / "a.csv")))
    assert (tea.title, tea.description, tea.expires) == ("Tea", "Green", 1_927_670_400)
    typed = {"price": 1299.5, "kg": 0.5, "zip": "01234", "sale": True, "country": ["FR", "DE"]}
    assert tea.attributes == typed
    assert list(mug.attributes.values()) == [12, 1200, "56789", False, ["FR"], "<b>"]
    assert "1 value of 'html'" in capsys.readouterr().err


def test_catalogue_that_matches_no_item_is_noticed(tmp_path, capsys):
    (tmp_path / "log.csv").write_text("user,item\nann,7.0\nann,8.0\n")
    (tmp_path / "items.csv").write_text("item,title\n7,Tea\n")
    read_items(tmp_path / "items.csv", of=read_ratings(tmp_path / "log.csv"))
    said = capsys.readouterr().err
    assert "none of the events' items" in said and "every item ends in .0; --integer-ids" in said
    read_items(tmp_path / "items.csv", of=read_ratings(tmp_path / "log.csv", integer_ids=True))
    assert "1 of the 2 items" in capsys.readouterr().err


def test_a_spreadsheets_total_is_no_item(tmp_path, capsys):
    (tmp_path / "a.csv").write_text(
        "item,title,price\ntea,Tea,4\ntotal,Total yoghurt,2\nTotal,,6\n"
    )
    assert read_items(tmp_path / "a.csv")["item"] == ["tea", "total"]
    assert "1 row: is a spreadsheet's total" in capsys.readouterr().err
