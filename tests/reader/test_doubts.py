"""What cannot be read is counted or named, never guessed."""

import gzip
import json
import random

import pytest
import zstandard

from stream_rec.replay.reader import read_ratings

HEADER = "user,item,rating,timestamp\n"
GOOD = "".join(f"u{at},i{at},{1 + at % 5},{1_600_000_000 + at}\n" for at in range(50))


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "export.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_ratings(path, **options)

    return read


def first(data):
    return [column[0] for column in data.frame().values()][:4]


BAD_ROWS = {
    ",i,4,1600000000": "has no user",
    "NULL,i,4,1600000000": "has no user",
    "u,,4,1600000000": "has no item",
    "u,i,five,1600000000": "has a rating that is not a number",
    "u,i,NaN,1600000000": "has a rating that is not a number",
    "u,i,1e9,1600000000": "has a rating off the scale 0 to 5",
    "u,i,45,1600000000": "has a rating off the scale 0 to 5",
    "u,i,-1,1600000000": "has a rating off the scale 0 to 5",
    "u,i,4,2099-01-01": "is dated in the future",
    "u,i,4,1969-01-01": "is dated before 1970",
    "u,i,4,0": "has a time of 0",
    "u,i,4,2020-02-30": "has no time that can be read",
    "u,i,4,31/02/2020": "has no time that can be read",
    "u,i,4,15 Jan 2020 12:00 IST": "has no time that can be read",
    "u,i,4,15 January": "has no time that can be read",
    "u,i,4,yesterday": "has no time that can be read",
    "u,i,4": "has no time that can be read",
    "u,i,4,1.6E+09": "has a time that was rounded",
    "u,i,4,5,1600000000": "has too many cells",
    "1.23457E+18,i,4,1600000000": "has an id that a spreadsheet has rounded",
    "u" * 1_000_000 + ",i,4,1600000000": "has an id of over 256 characters",
    HEADER.strip(): "repeats the header",
}


@pytest.mark.parametrize("row", BAD_ROWS, ids=lambda row: row[:30])
def test_bad_row_is_counted_with_its_reason(read, row, capsys):
    data = read(f"{HEADER}{GOOD}{row}\n")
    assert (data.count, data.scale, data.span) == (50, (0, 5), (1_600_000_000, 1_600_000_049))
    assert f"1 row: {BAD_ROWS[row]}" in capsys.readouterr().err


def test_other_kinds_of_event_and_broken_json_are_not_taken_for_views(read):
    rating = '{"user": 1, "item": 2, "rating": 4}\n'
    data = read(rating * 3 + '{"type": "unrate", "user": 1, "item": 3}\n{"user": 1, "it\n')
    assert data.count == 3
    assert sum(count for count, _ in data.refused.values()) == 2


def test_guests_may_be_most_of_a_file(read):
    assert read(HEADER + ",i,4,1600000000\n" * 200 + GOOD).count == 50


@pytest.mark.parametrize(
    ("ratings", "scale"),
    [
        ([3, 4], (0, 5)),
        ([0, 1], (0, 1)),
        ([1, 9], (0, 10)),
        ([5, 60, 95], (0, 100)),
        ([-9.5, 0, 9.9], (-10, 10)),
        ([-2, 2], (-2, 2)),
    ],
)
def test_scale_is_inferred(read, ratings, scale):
    data = read("user,item,rating\n" + "".join(f"u,i,{rating}\n" for rating in ratings * 20))
    assert (data.scale, data.refused) == (scale, {})


def test_a_given_scale_is_kept(read):
    data = read(HEADER + GOOD, scale=(2, 10))
    assert (data.scale, data.count) == ((2, 10), 40)


@pytest.mark.parametrize(
    ("content", "doubt", "flags", "row"),
    [
        ("1,2,3,4,5,6\n", "6 columns.*--columns", {"columns": "-,item,user,rating"}, ["3", "2", 4]),
        (
            "Kunde;Artikel;Sterne\n1;2;3\n",
            "'Kunde'.*--columns user=",
            {"columns": "user=Kunde,item=2,rating=sterne"},
            ["1", "2", 3],
        ),
        ("user,item,points\n1,2,3\n", "'points'", {"columns": "rating=points"}, ["1", "2", 3]),
        ("user,item,Zeit\n1,2,1600000000\n", "'Zeit'", {"columns": "timestamp=3"}, ["1", "2"]),
        (
            HEADER + "u,i,4,20-02-01\n",
            "two ways",
            {"date_order": "ymd"},
            ["u", "i", 4, 1_580_515_200],
        ),
        ("user,item,Gusto\na,b,2\na,c,9\n", "'Gusto'", {"columns": "rating=3"}, ["a", "b", 2]),
        ("u,a,1\nu,b,2\nu,c,1\nv,a,14\n", "count of plays", {"columns": "rating="}, ["u", "a"]),
        ("user,item,visit_date\na,b,6-4\n", "no year", {"columns": "timestamp="}, ["a", "b"]),
        ("user,item,day,month\na,b,6,4\n", "no year", {"columns": "timestamp="}, ["a", "b"]),
        ("user,item,day\na,b,6\na,c,2\n", "'day'", {"columns": "timestamp=day"}, ["a", "c"]),
        ("user,item,item\n1,2,3\n", "two columns", {"columns": "item=3"}, ["1", "3"]),
        ("u,i,5000\nv,i,700\n", "no usual scale.*rating=", {"columns": "rating="}, ["u", "i"]),
        (
            HEADER + "u,i,4,01/02/2020\n",
            "01/02/2020.*--date-order",
            {"date_order": "dmy"},
            ["u", "i", 4, 1_580_515_200],
        ),
        (
            HEADER + "u,i,4,01/13/2020\nu,j,4,13/01/2020\n",
            "two orders",
            {"date_order": "mdy"},
            ["u", "i", 4, 1_578_873_600],
        ),
    ],
)
def test_doubt_names_the_flag_that_settles_it(read, content, doubt, flags, row):
    with pytest.raises(ValueError, match=doubt):
        read(content)
    assert first(read(content, **flags))[: len(row)] == row


@pytest.mark.parametrize("mark", ["0", "-1"])
def test_rating_that_may_mean_not_rated_is_asked_about(read, mark):
    content = HEADER + GOOD + f"u,i,{mark},1600000000\n" * 50
    with pytest.raises(ValueError, match=f"50%.*--unrated {mark} .*--unrated none"):
        read(content)
    assert sum(read(content, unrated=mark).frame()["rating"] < 9) == 50  # the rest are views
    assert sum(read(content, unrated="none").frame()["rating"] == int(mark)) == 50


def test_columns_that_are_plainly_something_else_raise_no_question(read):
    header = "user,item,position,price,is_mobile,category_id,device_type,watch_time\n"
    assert read(header + "a,b,1,2,0,3,1,30\na,c,2,4,1,5,2,95\n").count == 2


def test_one_late_date_settles_the_order_of_all(read):
    data = read(HEADER + "u,i,4,01/02/2020\n" * 2000 + "u,i,4,13/02/2020\n")
    assert data.span[0] == 1_580_515_200


BROKEN = {
    "is empty": "",
    "holds no rows": HEADER,
    "stray quote on line 52": HEADER + GOOD + 'u,"i,4,1600000000\n' + GOOD,
    "cannot be unpacked": gzip.compress(GOOD.encode())[:-20],
    "cannot be unpacked .*ended": zstandard.compress(GOOD.encode() * 1000)[:-20],
    "cannot be read": b"PAR1 and no more",
    "is not": random.Random(0).randbytes(5000),
    "mostly unusable.*not a number": HEADER + "u,i,good,1600000000\n" * 60 + GOOD,
}


@pytest.mark.parametrize("cause", BROKEN)
def test_broken_file_is_refused_with_its_cause(read, cause):
    with pytest.raises(ValueError, match=f"export.csv .*{cause}"):
        read(BROKEN[cause])


def test_damaged_files_are_read_or_refused_but_never_crash(read):
    rng = random.Random(0)
    for _ in range(25):
        content = bytearray((HEADER + GOOD[:90]).encode())
        for _ in range(rng.randint(1, 8)):
            content[rng.randrange(len(content))] = rng.choice(b"\0\n\r\t ,;:|\"'{[\\-\xe9\xff")
        try:
            assert 1 <= read(bytes(content)).count <= 10
        except ValueError as error:
            assert str(error).startswith("export.csv ")


def test_summary_says_what_was_understood_and_escapes_it(read, capsys):
    rows = "1,2,8,2020-01-15,x\n" * 15 + "1,\x1b[31m,?,2020-01-16,x\n"
    read("userId,movieId,stars,date,\x1b[2J'); --\n" + rows)
    said = capsys.readouterr().err
    assert "user = 'userId', item = 'movieId', rating = 'stars', timestamp = 'date'" in said
    assert "0 to 10, inferred" in said and "2020-01-15 to 2020-01-15" in said
    assert "\x1b" not in said


def test_a_dump_of_events_gives_what_stands_at_its_end(tmp_path):
    events = [
        {"user": "ann", "item": "heat", "rating": 4, "timestamp": 1_700_000_000},
        {"user": "bo", "item": "heat", "rating": 2, "timestamp": 1_700_000_001},
        {"user": "bo", "item": "up", "rating": 3, "timestamp": 1_700_000_005},
        {"type": "unrate", "user": "bo", "item": "heat", "timestamp": 1_700_000_002},
        {"type": "unrate", "user": "bo", "item": "up", "timestamp": 1_700_000_003},  # too early
        {"type": "forget", "user": "ann"},
        {"user": "ann", "item": "alien", "rating": 5, "timestamp": 1_700_000_006},
    ]
    (tmp_path / "dump").write_text("\n".join(map(json.dumps, events)))
    frame = read_ratings(tmp_path / "dump").frame()
    assert list(zip(frame["user"], frame["item"], strict=True)) == [("bo", "up"), ("ann", "alien")]
