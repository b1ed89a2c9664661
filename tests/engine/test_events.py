"""Events and settings as they arrive from outside."""

import random

import pytest

from stream_rec.events import schema
from stream_rec.settings import Settings

SCALE = (0, 5)
GOOD = [
    b'{"user": "42", "item": 318, "rating": 4.5, "timestamp": "2023-11-14T22:13:20Z", "x": [{}]}',
    b'{"type": "unrate", "user": "42", "item": "318", "timestamp": 1700000000000}',
    b'{"type": "item", "item": "318", "title": "Heat", "categories": ["Crime"], "hidden": false}',
]
PIECES = [b"null", b"1e999", b"-0", b"[", b"{}", b'"', b"\\ud800", b"\xff", b"9" * 5000, b"true"]


def read(record):
    return schema.checked(schema.decode(record), SCALE)


def test_every_bad_field_is_named():
    with pytest.raises(schema.InvalidEvent) as refusal:
        read(b'{"user": "", "rating": "five", "timestamp": "soon"}')
    assert [p.field for p in refusal.value.problems] == ["user", "item", "rating", "timestamp"]


@pytest.mark.parametrize(
    "record",
    [
        None,
        b"",
        b"null",
        b"[]",
        b"\xff\xfe",
        b'{"type": ["rating"]}',
        b'{"user": 1, "item": 2, "x": ' + b"[" * 50_000 + b"]" * 50_000 + b"}",
        b'{"user": 1, "item": ' + b"[" * 900 + b"]" * 900 + b"}",
        b'{"user": 1, "item": 2, "timestamp": "0001-01-01T00:00+23:00"}',
        b'{"type": "item", "item": 2, "categories": {"Crime": 1}}',
        b'{"user": 1, "item": 2, "x": "' + b"x" * 2**20 + b'"}',
    ],
    ids=lambda record: repr(record)[:40],
)
def test_unusable_record_is_refused_briefly(record):
    with pytest.raises(schema.InvalidEvent) as refusal:
        read(record)
    assert len(str(refusal.value)) < 300


def test_mangled_record_is_refused_or_survives_a_round_trip():
    rng, taken = random.Random(0), 0
    for _ in range(5000):
        record = rng.choice(GOOD)
        at = rng.randrange(len(record))
        try:
            event = read(record[:at] + rng.choice(PIECES) + record[at + rng.randrange(6) :])
        except schema.InvalidEvent:
            continue
        assert read(schema.encode(event)) == event
        taken += 1
    assert 100 < taken < 4000


def test_setting_has_one_name_in_python_and_the_environment(monkeypatch):
    monkeypatch.setenv("STREAM_REC_SCALE", "0,10")
    assert Settings.of().liked_from == 8
    assert Settings.of(scale=(1, 5), liked_from="3") == Settings.of(scale="1,5", liked_from=3)


@pytest.mark.parametrize(
    ("name", "value"),
    [("scale", (5, 0)), ("liked_from", 6), ("exclude_seen", "some"), ("colour", "red")],
)
def test_bad_setting_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        Settings.of(**{name: value})
