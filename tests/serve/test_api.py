"""What HTTP adds to the verbs, over both backends."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest
from http_verbs import HttpVerbs
from prometheus_client.parser import text_string_to_metric_families
from services import eventually, retry

from stream_rec.events import limits

AWKWARD = [
    "a/b",
    "/",
    "50%",
    "%2F",
    "{x}:y",
    "<script>",
    "..",
    "../x",
    "-",
    "🎬 é",
    "a+b &c=?#",
    "\0\n",
]


def test_a_rated_item_never_comes_back_after_its_token(api, user):
    def fifty_rounds(rater):
        with closing(HttpVerbs(api.http.base_url)) as own:
            top = own.recommend(rater)
            for _ in range(50):
                rated = top[0].item
                own.learn_one(rater, rated, 5)
                top = own.recommend(rater)
                assert rated not in [entry.item for entry in top]

    with ThreadPoolExecutor(20) as threads:
        list(threads.map(fifty_rounds, (f"{user}-{at}" for at in range(20))))


def test_entries_carry_titles_and_the_items_that_led_to_them(api, user):
    path = f"/users/{user}/top"
    stranger = api.http.get(path).json()
    assert (len(stranger["items"]), stranger["personal"], stranger["fresh"]) == (10, False, True)
    liked = stranger["items"][0]["item"]
    posted = api.http.post("/events", json={"user": user, "item": int(liked), "rating": 5})
    assert (posted.status_code, posted.json()["accepted"]) == (202, 1)
    own = api.http.get(path, params={"after": posted.json()["token"]}).json()
    assert own["personal"]
    assert all(entry["title"] and type(entry["item"]) is str for entry in own["items"])
    assert [liked] in [entry["because"] for entry in own["items"]]


def test_a_visitor_gets_a_list_from_recent_items(api):
    recent = api.recommend("nobody")[0].item
    visitor = eventually(
        lambda: (top := api.http.get("/top", params={"recent": recent}).json())["personal"] and top
    )
    assert recent not in [entry["item"] for entry in visitor["items"]]
    assert not api.http.get("/top").json()["personal"]


def test_options_mean_the_same_in_a_query_and_in_a_body(folder_api, user):
    for number in range(9):
        folder_api.set_item(
            f"{user}{number}", None, [user + "ABC"[number % 3]], attributes={"n": number}
        )
    both, where = [f"{user}A", f"{user}B"], {"n": {"gt": 0}}
    options = {"category": both, "offset": 1, "only_seen": False, "after": folder_api.token}

    def compare():  # a new blender may come between the two requests
        posted = folder_api.http.post("/top", json=options | {"where": where}).json()
        queried = folder_api.http.get("/top", params=options | {"where": json.dumps(where)}).json()
        assert queried == posted and len(posted["items"]) == 4

    retry(compare)
    assert len(folder_api.http.post("/top?n=3").json()["items"]) == 3
    refusal = folder_api.http.post("/top", json={"categories": both})
    assert (refusal.status_code, "nearest is category," in refusal.text) == (422, True)


def test_a_token_that_is_not_reached_in_time_gives_a_list_that_is_not_fresh(api, user):
    api.learn_one(user, 1)
    answer = api.http.get(
        f"/users/{user}/top", params={"after": api.token + "000", "timeout": 0.05}
    )
    assert len(answer.json()["items"]) == 10
    assert answer.json()["fresh"] is False


def test_one_bad_event_refuses_the_batch_and_every_bad_field_is_named(api, user):
    batch = [{"user": user, "item": 1}, {"user": "", "item": 2, "rating": "five"}, 7]
    answer = api.http.post("/events", json=batch)
    assert answer.status_code == 422
    named = [(problem["index"], problem["field"]) for problem in answer.json()["problems"]]
    assert named == [(1, "user"), (1, "rating"), (2, "event")]
    api.learn_one(user, 3)
    assert [rated.item for rated in api.history(user)] == [3]


def test_any_text_works_as_an_id_title_or_category(api, user):
    for id in AWKWARD:
        api.set_item(id, title=id, categories=[id])
        api.learn_one(id, id, 4)
    for id in AWKWARD:
        assert [(rated.item, rated.rating) for rated in api.history(id)] == [(id, 4)]
        assert [entry.item for entry in api.recommend(user, category=id)] == [id]
        assert api.recommend(user, category=id, exclude=[id]) == []
        assert api.recommend(id, category=id) == []
        assert api.recommend_after([id], category=id) == []
        assert api.items([id])[0].title == id
        assert api.rank(id, ["unknown", id]) == [id, "unknown"]
        assert api.similar(id, category=id) == []
        assert 0 <= api.predict_one(id, id) <= 5
        assert api.http.get("/users/-/history", params={"id": id}).json()["items"][0]["item"] == id
    for id in AWKWARD:
        api.forget(id)
    assert [api.history(id) for id in AWKWARD] == [[]] * len(AWKWARD)


def test_an_id_with_a_bare_slash_erases_nobody_else(folder_api, user):
    folder_api.learn_one(user, 1)
    assert folder_api.http.delete(f"/users/{user}/").status_code == 404
    assert folder_api.http.delete(f"/users//{user}").status_code == 404
    assert folder_api.history(user)


@pytest.mark.parametrize(
    ("path", "field"),
    [
        (f"/users/u/top?n={limits.LIST_LENGTH + 1}", "n"),
        ("/users/u/top?n=ten", "n"),
        ("/users/u/top?exclude=", "exclude"),
        ("/users/u/top?offset=3&max_price=2", "max_price"),
        ("/users/u/top?n=1&n=2", "n"),
        ("/users/u/top?where={", "where"),
        ("/users/u/top?id=v", "id"),
        ("/top?only_seen=perhaps", "only_seen"),
        ("/items/1/similar?only_seen=true", "only_seen"),
        ("/users/u/history?offset=1", "offset"),
        ("/users/u/top?after=nonsense", "after"),
        ("/users/u/top?timeout=nan", "timeout"),
        ("/users/%FF/top", "user"),
        ("/users/u/predict", "item"),
        (f"/items/{'x' * limits.ID_LENGTH}x/similar", "item"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_parameter_is_named(api, path, field):
    answer = api.http.get(path)
    assert answer.status_code == 422
    assert [problem["field"] for problem in answer.json()["problems"]] == [field]


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[{]", b"\xff", b"null", b"[" * 10**5, b'[{"user":"\xff"}]'], ids=len
)
def test_a_body_that_is_not_json_is_refused(folder_api, body):
    assert folder_api.http.post("/events", content=body).status_code == 422
    assert folder_api.http.post("/users/u/rank", content=body).status_code == 422


def test_the_largest_batch_is_taken_and_a_larger_body_or_batch_is_not(folder_api, user):
    def post(**body):
        answer = folder_api.http.post("/events", **body)
        return answer.status_code, answer.json().get("error")

    batch = [{"user": user, "item": 1}] * limits.BATCH_EVENTS
    assert post(json=batch) == (202, None)
    assert post(json=batch + batch[:1]) == (
        413,
        "a request holds at most 10,000 events; got 10,001",
    )
    commas = b"[" + b"0," * 2_000_000 + b"0]"
    assert post(content=commas) == (413, "a request holds at most 1,000,000 commas")
    too_long = (413, f"a request holds at most {limits.BODY_BYTES:,} bytes")
    assert post(content=b" " * (limits.BODY_BYTES + 1)) == too_long
    assert post(content=iter([b" " * limits.BODY_BYTES, b"{}"])) == too_long


def test_an_overlong_url_is_refused(folder_api):
    url = folder_api.http.base_url
    with closing(HTTPConnection(url.host, url.port)) as connection:  # httpx would not send it
        connection.request("GET", "/top?recent=" + "x" * 2**16)
        assert connection.getresponse().status == 400


def test_metrics_report_lag_delay_recall_and_refusals(api):
    def measured():
        families = text_string_to_metric_families(api.http.get("/metrics").text)
        found = {sample.name: sample.value for family in families for sample in family.samples}
        return "stream_rec_recall" in found and found["stream_rec_events_total"] and found

    api.http.post("/events", json={})
    found = eventually(measured)
    assert found["stream_rec_http_refusals_total"] > 0
    assert found["stream_rec_lag_events"] >= 0
    assert 0 < found["stream_rec_event_to_list_p99_seconds"] < 120
    assert api.http.get("/healthz").json() == {"ok": True}
