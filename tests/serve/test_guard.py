"""Who gets an answer."""

from contextlib import closing

import pytest
from http_verbs import HttpVerbs, serving_folder

from stream_rec.serve.app import create_app
from stream_rec.serve.command import serve_model

KEY = "sesame"


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"host": "rebound.example", "origin": "http://rebound.example"},
        {"host": "localhost.rebound.example"},
    ],
    ids=str,
)
def test_another_sites_page_can_neither_post_nor_read(folder_api, user, headers):
    http = folder_api.http
    answers = [
        http.post("/events", json={"user": user, "item": 1}, headers=headers),
        http.delete(f"/users/{user}", headers=headers),
        http.get(f"/users/{user}/top", headers=headers),
    ]
    assert [answer.status_code for answer in answers] == [403] * 3
    assert not any("access-control-allow-origin" in answer.headers for answer in answers)
    folder_api.learn_one(user, 2)
    assert [rated.item for rated in folder_api.history(user)] == [2]


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "127.0.0.1", "[::1]:8000"])
def test_every_name_of_loopback_is_served(folder_api, host):
    assert folder_api.http.get("/top", headers={"host": host}).status_code == 200


def test_a_link_from_another_site_opens_the_dashboard_but_no_frame_does(folder_api):
    page = folder_api.http.get("/", headers={"sec-fetch-site": "cross-site"})
    assert page.status_code == 200
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]


@pytest.mark.parametrize("path", ["guard.py", "..%2Fcli.py", "%2E%2E/users/u/top", "no.js"])
def test_assets_are_only_the_pages_own(folder_api, path):
    assert folder_api.http.get(f"/assets/{path}").status_code == 404


def test_with_a_key_nothing_but_the_empty_pages_is_served_without_it(tmp_path):
    with serving_folder(tmp_path, KEY) as url, closing(HttpVerbs(url)) as api:
        paths = api.http.get("/openapi.json").json()["paths"]
        del paths["/healthz"], paths["/livez"]
        calls = [(method, path) for path, methods in paths.items() for method in methods]
        assert len(calls) > 10
        for authorization in ("", "Bearer", "Bearer sesam", KEY, "Bearer é"):
            headers = {"authorization": authorization.encode()}
            assert {api.http.request(*call, headers=headers).status_code for call in calls} == {401}
        for public in ("/", "/docs", "/healthz", "/assets/style.css"):
            assert api.http.get(public).status_code == 200
        headers = {"authorization": f"Bearer {KEY}", "host": "rec.example"}
        assert api.http.get("/top", headers=headers).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
@pytest.mark.parametrize("key", ["", " "])
def test_another_address_is_refused_without_a_key(monkeypatch, host, key):
    monkeypatch.setenv("STREAM_REC_API_KEY", key)
    monkeypatch.setattr("socket.socket", lambda *_: pytest.fail("it went on to open a socket"))
    with pytest.raises(ValueError, match="needs an API key: set STREAM_REC_API_KEY"):
        serve_model(None, host, 0)


def test_the_read_key_fetches_lists_and_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAM_REC_READ_KEY", "peek")
    for key in (None, "peek"):
        with pytest.raises(ValueError, match="needs a different key"):
            create_app(None, key)
    with serving_folder(tmp_path, KEY) as url, closing(HttpVerbs(url)) as api:
        http = api.http
        paths = http.get("/openapi.json").json()["paths"]
        calls = [(method, path) for path, methods in paths.items() for method in methods]
        assert http.get("/top").status_code == 401
        http.headers["authorization"] = "Bearer peek"
        refused = {call for call in calls if http.request(*call).status_code in (401, 403)}
        private = ("/events", "/users")
        assert refused == {call for call in calls if call[0] == "delete" or call[1] in private}
        assert http.delete("/users/top").status_code == 403
        assert http.post("/users/ann/rank", json={"items": [1]}).status_code == 200
