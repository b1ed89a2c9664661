"""What people did: kinds from a column, a flag or a quantity, and guests."""

import pytest
import typer
from typer.testing import CliRunner

from stream_rec.replay.reader import options, read_ratings


@pytest.fixture
def read(tmp_path):
    def read(header, *rows, **how):
        lines = [f"user,item,{header}", *(f"u,i{at},{row}" for at, row in enumerate(rows))]
        (tmp_path / "log.csv").write_text("\n".join(lines))
        return read_ratings(tmp_path / "log.csv", **how)

    return read


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("event_type", {"pv": "view", "Add-To-Cart": "cart", "BUY": "purchase", "play": "play"}),
        ("Aktion", {"view": "view", "purchase": "purchase"}),
        ("type,rating", {"view,": "view", "rating,4": None, "refund,": "return"}),
        ("is_click", {"1": "view", "0": "skip", "True": "view", "false": "skip"}),
        ("click,purchased", {"1,0": "view", "0,0": "skip", "1,1": "purchase"}),
        ("Quantity", {"6": "purchase", "-1": "return", "0.5": "purchase", "0": None, "NULL": None}),
        ("action,qty", {"cart,1": "cart", "order,2": "purchase", "order,-2": "return"}),
    ],
)
def test_kind_is_read(read, header, rows):
    assert read(header, *rows).frame()["kind"].tolist() == list(rows.values())


def test_summary_counts_each_kind_and_names_the_unknown(read, capsys):
    data = read("event", "view", "click", "share", "dislike")
    assert data.kinds == {"view": 2, "dislike": 1, "share": 1}
    said = capsys.readouterr().err
    assert "2 view, 1 dislike, 1 share" in said
    assert "counted as views: 'share'" in said


@pytest.mark.parametrize("removal", ["remove_from_cart", "Product Removed", "cartDelete", "unlike"])
def test_a_removal_is_no_view(read, capsys, removal):
    assert read("event", "view", removal).kinds == {"view": 1, "skip": 1}
    assert f"{removal!r} is skip" in capsys.readouterr().err
    assert read("event", removal, kinds=f"{removal}=dislike").kinds == {"dislike": 1}


def test_row_with_an_odd_kind_is_counted_and_the_rest_are_read(read):
    data = read("event", "ＶＩＥＷ", "caf\xe9", "cafe\u0301", "x" * 65, '"a\tb"')
    assert data.kinds == {"view": 1, "caf\xe9": 2}
    assert data.refused["has a kind that is too long or not printable"][0] == 2


def test_codes_need_names(read):
    with pytest.raises(ValueError, match=r"codes 0, 1 in 'action'.*--kinds 0=view"):
        read("action", 0, 1, 0)
    with pytest.raises(ValueError, match="codes 1 in"):
        read("action", 0, 1, 0, kinds="0=view")
    assert read("action", 0, 1, 0, kinds="0=view, 1=purchase").kinds == {"view": 2, "purchase": 1}


@pytest.mark.parametrize("header", ["type", "user_behavior"])
def test_column_that_may_be_the_kind_is_asked_about(read, header):
    with pytest.raises(ValueError, match=r"may be the kind.*--columns kind=3"):
        read(header, "play", "pause")
    assert read(header, "play", "pause", columns="kind=3").kinds == {"play": 1, "pause": 1}
    assert "kind" not in read(header, "play", "pause", columns="kind=").frame()


def test_type_of_item_beside_ratings_is_no_kind(read):
    assert not read("rating,type", "4,Movie", "5,TV").kinds


def test_kinds_can_be_turned_off(read):
    assert not read("click,quantity", "0,-1", columns="kind=").kinds


def test_guests_can_take_their_order_as_the_user(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("InvoiceNo,sku,CustomerID\n7,a,7\n8,b,\n8,c,\n,d,\n")
    assert read_ratings(tmp_path / "a.csv").count == 1
    assert "--columns guest=1" in capsys.readouterr().err
    users = read_ratings(tmp_path / "a.csv", "guest=InvoiceNo").frame()["user"]
    assert users.tolist() == ["7", "guest:8", "guest:8"]


def test_one_flag_names_codes_and_sets_their_worth(tmp_path):
    (tmp_path / "a.csv").write_text("user,item,action\nu,a,0\nu,b,buy\nu,c,fav\n")
    app = typer.Typer()

    @app.command()
    @options.with_reading
    def command(source: str, reading: options.Reading, kinds: str | None = None):
        print(kinds, *reading.ratings(source, {"kinds": {"buy": 9}}).frame()["kind"])

    ran = CliRunner().invoke(app, [str(tmp_path / "a.csv"), "--kinds", "0=view,buy=9"])
    assert ran.stdout == "buy=9 view buy like\n"
