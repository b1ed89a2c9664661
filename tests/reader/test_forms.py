"""The same ratings, saved in many ways, are read the same."""

import bz2
import gzip
import json
import lzma
import math
import zipfile

import pandas as pd
import polars as pl
import pytest
import zstandard

from stream_rec.replay.reader import read_ratings

ROWS = [
    ("007", "Amélie", 4.5, 1_600_000_300),
    ("7", "0031", 3.0, 1_600_000_100),
    ("1234567890123456789", "heat", 1.0, 1_600_000_200),
]
IN_TIME_ORDER = sorted(ROWS, key=lambda row: row[3])
NAMES = ["user", "item", "rating", "timestamp"]


def table(separator=",", header=NAMES, end="\n", row=lambda *cells: cells):
    lines = [header] * bool(header) + [row(*cells) for cells in ROWS]
    return "".join(separator.join(map(str, line)) + end for line in lines)


def events(data):
    frame = data.frame()
    return list(zip(*(frame[name].tolist() for name in NAMES), strict=True))


def read(tmp_path, content, **options):
    path = tmp_path / "export"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_ratings(path, **options)


RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
FORMS = {
    "commas": table(),
    "tabs, no header": table("\t", header=None),
    "double colons": table("::", header=None),
    "bars": table("|"),
    "aligned with spaces": table("   "),
    "decimal commas": table(";").replace(".", ","),
    "decimal commas, no header": table(";", header=None).replace(".", ","),
    "full-width ratings": table().replace("4.5", "４．５"),
    "time first, no header": table(header=None, row=lambda u, i, r, t: (t, u, i, r)),
    "other names, order and columns": table(
        header=["Date", "Stars", "note", "movie_id", "title", "CustomerID"],
        row=lambda u, i, r, t: (t, r, '"so, so\n""good"""', i, "A film", u),
    ),
    "byte-order mark and CRLF": table(end="\r\n").encode("utf-8-sig"),
    "CR": table(end="\r"),
    "UTF-16": table("\t").encode("utf-16"),
    "Latin-1": table().encode("latin-1"),
    "blank rows": "\n" + table(end="\n\n,,,\n"),
    "a title": "Ratings, all shops\n\n" + table(),
    "a padded title": "Ratings;;;\n;;;\n" + table(";"),
    "a separator hint": "sep=;\n" + table(";"),
    "spaces around cells": table(" , "),
    "quoted and spaced": table(" , ", row=lambda *cells: [f'"{cell}"' for cell in cells]),
    "a separator at each end": table(end=",\n"),
    "a Markdown fence": f"```csv\n{table()}```\n",
    "a household and a title": table(header=["household_id", "game-title", "Rating", "ts"]),
    "quotes after a backslash": table(
        ";", [*NAMES, "note"], row=lambda *cells: [*cells, r'"6\" tall; \"big\""']
    ),
    "JSON under a comment": "// exported\n" + json.dumps(RECORDS),
    "JSON in a wrapper": json.dumps({"total": 3, "results": RECORDS}, indent=1),
    "JSON Lines": "\n".join(map(json.dumps, RECORDS)),
    "a JSON array": json.dumps(RECORDS, indent=1),
    "JSON with objects": "\n".join(json.dumps(r | {"user": {"id": r["user"]}}) for r in RECORDS),
    "gzip": gzip.compress(table().encode()),
    "bzip2": bz2.compress(table().encode(), 1),
    "xz": lzma.compress(table().encode()),
    "zstd": zstandard.compress(table().encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_form_is_read_exactly(tmp_path, form):
    data = read(tmp_path, FORMS[form])
    assert events(data) == IN_TIME_ORDER
    assert not data.refused


def test_parquet_keeps_long_ids_and_zones(tmp_path):
    moment = pl.from_epoch(pl.Series([1_600_000_000])).dt.replace_time_zone("UTC")
    columns = {"user_id": [2**63 - 1], "item_id": [31.0], "rating": [4.0]}
    frame = pl.DataFrame(columns | {"date": moment.dt.convert_time_zone("Asia/Tokyo")})
    frame.write_parquet(tmp_path / "a.parquet")
    assert events(read_ratings(tmp_path / "a.parquet")) == [(str(2**63 - 1), "31", 4, 1.6e9)]


def test_json_numbers_are_exact_ids_and_the_first_rating_may_come_late(tmp_path):
    view = '{"user": 12345678901234567891, "item": 1}\n'
    data = read(tmp_path, view * 3000 + '{"user": 1, "item": 2, "rating": 4}\n')
    assert events(data)[0][0] == "12345678901234567891"
    assert events(data)[-1][:3] == ("1", "2", 4)


def test_an_accent_deep_in_a_latin1_file_is_kept(tmp_path):
    content = "user,item\n" + ("a" * 200 + ",b\n") * 6000 + "José,c\n"
    assert events(read(tmp_path, content.encode("latin-1")))[-1][0] == "José"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("user", ["naïveGröße", "–", "€½"])
def test_a_short_file_is_not_taken_for_another_encoding(tmp_path, encoding, user):
    assert events(read(tmp_path, f"user,item\n{user},6873\n".encode(encoding)))[0][0] == user


def test_pandas_default_export_and_a_zip_of_it(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("export.csv", pd.DataFrame(RECORDS).to_csv())
    assert events(read_ratings(tmp_path / "a.zip")) == IN_TIME_ORDER


NOON = 1_579_089_600  # 15 January 2020
MIDNIGHT = NOON - 12 * 3600


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        (NOON * 1000, NOON),
        (NOON * 10**9, NOON),
        ("1,579,089,600", NOON),
        ("2020-01-15T12:00:00", NOON),
        ("2020-01-15T12:00:00.000Z", NOON),
        ("2020-01-15 14:00:00+02:00", NOON),
        ("2020-01-15 07:00:00 -0500", NOON),
        ("2020/01/15 12:00", NOON),
        ("1/15/2020 12:00 PM", NOON),
        ("15.01.20 12:00:00", NOON),
        ("Wed, 15 Jan 2020 12:00:00 GMT", NOON),
        ("Wed Jan 15 13:00:00 +0100 2020", NOON),
        ("15/01/2020, 14:00:00+02:00", NOON),
        ("Wed Jan 15 2020 13:00:00 GMT+0100 (CET)", NOON),
        ("15 Jan 2020 11:59:30.5 AM", NOON - 29.5),
        ("43845.5", NOON),
        ("2020-01-15", MIDNIGHT),
        ("20200115", MIDNIGHT),
        ("15-Jan-20", MIDNIGHT),
        ("January 15, 2020", MIDNIGHT),
    ],
)
def test_time_is_understood(tmp_path, cell, seconds):
    assert read(tmp_path, f'user,item,date\na,b,"{cell}"\n').span == (seconds, seconds)


def test_date_and_time_of_day_in_two_columns_are_joined(tmp_path):
    content = "user,item,order date,time,duration\na,b,2020-01-15,12:00,1:30\n"
    assert read(tmp_path, content).span == (NOON, NOON)


def test_a_skipped_time_of_day_stays_out(tmp_path):
    data = read(tmp_path, "a,b,2020-01-15,12:00\n", columns="user,item,timestamp,-")
    assert data.span == (MIDNIGHT, MIDNIGHT)


def test_clicks_are_views_and_rows_of_one_moment_keep_their_order(tmp_path):
    rows = "".join(f"ann,{item},2020-01-15,2.99\n" for item in "cabac")
    data = read(tmp_path, "visitorid,sku,day,price\n" + rows)
    assert not data.rated
    assert [item for _, item, rating, _ in events(data) if math.isnan(rating)] == list("cabac")


def test_long_ids_in_a_bare_file_are_not_taken_for_times(tmp_path):
    data = read(tmp_path, "1500000001,10,4\n1500000002,11,5\n")
    assert data.span is None
    assert events(data)[0][:3] == ("1500000001", "10", 4)


def test_batches_hold_every_row_once_in_time_order(tmp_path):
    rows = "".join(f"u,{at},{NOON + at * 7919 % 1000}\n" for at in range(1000))
    batches = list(read(tmp_path, "user,item,timestamp\n" + rows).batches(300))
    assert [len(batch["item"]) for batch in batches] == [300, 300, 300, 100]
    assert [t - NOON for batch in batches for t in batch["timestamp"]] == list(range(1000))
    assert all(batch["row"].tolist() == list(map(int, batch["item"])) for batch in batches)


def test_date_in_three_columns_is_joined(tmp_path):
    assert read(tmp_path, "user,item,day,month,year\na,b,15,1,2020\n").span[0] == MIDNIGHT
    assert read(tmp_path, "user,item,hour,day,month,year\na,b,12,15,1,2020\n").span[0] == NOON


def test_long_ids_beside_dates_are_items_and_a_column_of_zeros_is_no_rating(tmp_path):
    data = read(tmp_path, "1,2020-01-15T12:00:00Z,214500001,0\n" * 3)
    assert (data.frame()["item"][0], data.span[0], data.rated) == ("214500001", NOON, False)
