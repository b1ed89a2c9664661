"""A file, a frame and an event are read by the same rules for names and times."""

import json
import random

import pandas as pd
import polars as pl
import pytest

from stream_rec.events import Event, frames, schema
from stream_rec.replay.reader import read_ratings

SCALE = (0, 5)
NOON = 1_579_089_600  # 15 January 2020


def as_event(row):
    return [schema.checked(schema.decode(json.dumps(row).encode()), SCALE)]


def as_frame(row):
    return list(frames.ratings(pd.DataFrame([row]), SCALE).events())


@pytest.fixture
def as_file(tmp_path):
    def read(row):
        pd.DataFrame([row]).to_csv(tmp_path / "a.csv", index=False)
        return list(frames.ratings(read_ratings(tmp_path / "a.csv").frame(), SCALE).events())

    return read


@pytest.mark.parametrize(
    "fields",
    [
        {"Rating": 1, "datetime": "2020-01-15 12:00", "Kind": "cart"},
        {"stars": 1, "timestamp": str(NOON), "event_type": "AddToCart"},
        {"rating": 1, "ts": NOON * 10**9, "action": "cart", "page": "home"},
        {"rating": 1, "created_at": str(NOON * 10**6), "kind": "cart"},
        {"rating": 1, "Timestamp": "Wed, 15 Jan 2020 13:00:00 +0100", "kind": "cart"},
        {"rating": 1, "date": 20200115120000, "kind": "cart"},
        {"rating": 1, "date": f"{NOON:,}", "kind": "cart"},
    ],
)
def test_row_means_the_same_in_every_form(as_file, fields):
    row = {"userId": "ann", "product_id": "tea"} | fields
    assert (
        as_event(row)
        == as_frame(row)
        == as_file(row)
        == [Event("ann", "tea", 1, NOON, kind="cart")]
    )


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"Quantity": -1, "InvoiceDate": "15/01/2020 12:00"}, "return"),
        ({"click": 0, "day": 15, "month": 1, "year": 2020, "hour": 12}, "skip"),
        ({"date": "2020-01-15", "time": "12:00"}, None),
        ({"date": "2020-01-15", "hour": 12, "sale": 1}, None),
        ({"date": 43845.5}, None),
    ],
)
def test_frame_is_read_as_its_file_is(as_file, fields, kind):
    row = {"user": "ann", "item": "tea"} | fields
    assert as_frame(row) == as_file(row) == [Event("ann", "tea", None, NOON, kind=kind)]


@pytest.mark.parametrize(
    ("column", "doubt"),
    [
        ({"feedback": [1, 4]}, "'feedback' that may be the rating"),
        ({"type": [0, 1]}, "'type' that may be the kind"),
        ({"Zeit": [NOON, NOON]}, "'Zeit' that may be the timestamp"),
        ({"date": ["01/02/2020", "02/03/2020"]}, "two ways"),
        ({"action": [0, 1]}, "not a code"),
    ],
)
def test_frame_drops_no_column_that_may_matter(column, doubt):
    with pytest.raises(ValueError, match=doubt):
        frames.ratings(pl.DataFrame({"user": [1, 2], "item": [3, 4]} | column), SCALE)


def test_a_removal_is_a_skip_in_every_form(as_file):
    row = {"user": "ann", "item": "tea", "timestamp": NOON, "event": "remove_from_cart"}
    skip = [Event("ann", "tea", None, NOON, kind="skip")]
    assert as_event(row) == as_frame(row) == as_file(row) == skip


def test_fields_that_mean_something_else_are_still_ignored():
    others = {"score": 0.93, "time": 35, "_type": "_doc", "event": {"id": 1}, "action": "post"}
    assert as_event({"user": 1, "item": 2, "source": "web"} | others) == [Event(1, 2)]
    assert as_event({"user": 1, "item": 2, "rating": 4, "Rating": 1}) == [Event(1, 2, 4)]


def test_one_event_cannot_settle_the_order_of_its_date():
    with pytest.raises(ValueError, match="ISO 8601"):
        as_event({"user": 1, "item": 2, "timestamp": "15/01/2020"})


def test_quick_decoder_agrees_with_the_checks():
    rng, quick, accepted = random.Random(0), schema.plain_decoder(SCALE), 0
    fields = {"rating": 4, "Rating": 1, "kind": "cart", "action": "buy", "Type": "unrate", "x": 0}
    for _ in range(300):
        row = {"user": 1, "item": 2, "timestamp": NOON}
        row |= rng.sample(sorted(fields.items()), rng.randrange(3))
        try:
            plain = quick(json.dumps(row).encode())
        except ValueError:
            continue
        accepted += 1
        [event] = as_event(row)
        assert (plain.type, plain.rating, plain.kind) == (event.type, event.rating, event.kind)
    assert accepted > 50
    assert quick(b'{"user": 1, "item": 2, "timestamp": 3, "source": "web"}').item == 2


@pytest.mark.parametrize("library", [dict, pd.DataFrame, pl.DataFrame])
def test_other_columns_of_a_catalogue_frame_are_attributes(library):
    day = pd.Timestamp("2031-02-01").to_pydatetime()
    columns = {"SKU": ["a", "b"], "Name": ["Tea", "Mug"], "expires": [day, None]}
    columns |= {"price": [3.5, None], "added": [day, day], "vector": [[0.1], [0.2]]}
    tea, mug = (schema.checked(e, SCALE) for e in frames.item_events(library(columns)))
    assert (tea.item, tea.title, tea.expires, mug.expires) == ("a", "Tea", 1_927_670_400, None)
    assert tea.attributes == {"price": 3.5, "added": "2031-02-01T00:00:00"}
    assert mug.attributes == {"added": "2031-02-01T00:00:00"}
