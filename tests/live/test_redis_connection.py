"""Redis as production runs it: with logins and TLS, behind names and Sentinels, as a cluster."""

import os
import traceback
from contextlib import closing
from urllib.parse import quote

import pytest
import services
from http_verbs import serving_redis
from hypothesis import given, settings
from hypothesis import strategies as st
from live import streams
from redis import Redis
from redis.connection import parse_url
from services import catch_up, eventually, retry

from stream_rec import Client
from stream_rec.consumers.upgrade import rebuild_redis
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.outages import AccessDenied
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.url import RedisUrl


def opened(url):
    return closing(Store(Deployment(redis=url)))


@pytest.fixture
def start_redis(require, tmp_path_factory):
    started = []

    def start(*flags):
        started.append(services.Local(tmp_path_factory.mktemp("redis"), "redis", *flags))
        return started[-1], require(started[-1].running())["redis"]

    yield start
    for redis in started:
        redis.kill()


def test_a_planned_failover_is_followed_though_old_connections_stay_open(start_redis):
    ports = [start_redis()[0].ports("redis")[0] for _ in range(2)]
    old, new = (Redis("127.0.0.1", port) for port in ports)
    new.replicaof("127.0.0.1", ports[0])
    with closing(services.Name(ports[0])) as name, opened(f"redis://{name.address}") as store:
        assert store.call("INCR", "count") == 1
        eventually(lambda: new.get("count"))
        old.execute_command("FAILOVER")
        eventually(lambda: old.info()["master_failover_state"] == "no-failover")
        with pytest.raises(ConnectionError, match="read only replica"):
            store.call("INCR", "count")
        assert store.call("GET", "count") == b"1"  # on a new connection to the old master
        name.port = ports[1]
        assert store.call("INCR", "count") == 2


def test_a_connection_that_was_closed_while_idle_fails_no_command(start_redis):
    _, url = start_redis()
    with opened(url) as store:
        for command, reply in [("INCR", 1), ("INCR", 2), ("GET", b"2")]:
            assert store.call(command, "count") == reply
            Redis.from_url(url).client_kill_filter(_type="normal")
        with pytest.raises(ConnectionError, match="WRONGTYPE"):
            store.batch([("HGET", "count", "field"), ("INCR", "count")])
        assert store.batch([("GET", "count"), ("EXISTS", "other")]) == [b"3", 0]


def test_a_cluster_with_new_addresses_is_found_by_its_name(start_redis):
    (old, _), (new, new_url) = start_redis("--cluster"), start_redis("--cluster")
    with opened(new_url) as store:
        store.batch(("SET", key, "new") for key in "abc")
    name = services.Name(old.ports("redis-0")[0])
    with closing(name), opened(f"redis://{name.address}") as store:
        store.batch(("SET", key, "old") for key in "abc")
        old.kill()
        name.port = new.ports("redis-0")[0]
        assert store.batch(("GET", key) for key in "abc") == [b"new"] * 3
        name.port = old.ports("redis-0")[0]  # while the name leads nowhere, the known nodes serve
        store.close()
        assert store.batch(("GET", key) for key in "abc") == [b"new"] * 3


def test_a_node_that_restarts_is_noticed_without_the_right_to_info(start_redis):
    cluster, url = start_redis("--cluster", "--secure")
    with opened(url) as store, opened(url) as other:
        assert store.info("memory") == []
        before = store.nodes()
        assert before == other.nodes() != 0
        cluster.kill()
        cluster.up()
        store.close(), other.close()
        assert before != store.nodes() == other.nodes()
    with opened(url.replace("learner", "reader", 1)) as reader:
        assert reader.batch(("GET", key) for key in "abc") == [None] * 3


def test_a_sentinel_leads_to_its_master_by_name(start_redis):
    _, url = start_redis("--sentinel")
    with opened(f"{url}/3") as store, opened(f"{url}/3?master=main") as named:
        store.call("SET", "key", "value")
        assert named.call("GET", "key") == b"value"
    Redis.from_url(url).sentinel_monitor("second", "127.0.0.1", url.rpartition(":")[2], 1)
    for unclear in (url, f"{url}?master=third"):
        with opened(unclear) as store, pytest.raises(ValueError, match=r"main, second.*\?master="):
            store.call("GET", "key")


def test_a_sentinel_may_have_a_login_of_its_own(start_redis):
    _, url = start_redis("--sentinel")
    Redis.from_url(url).execute_command("ACL", "SETUSER", "default", ">own/#word")
    with opened(f"{url}?sentinel_password=own/#word") as store:
        assert store.call("INCR", "count") == 1
    with opened(url) as store, pytest.raises(AccessDenied):
        store.call("GET", "count")


def test_logins_over_tls_work_and_a_refusal_names_no_password(start_redis):
    _, url = start_redis("--secure")
    as_typed = url.replace("%2F", "/").replace("%23", "#")
    with opened(as_typed) as learner, opened(url.replace("learner", "reader", 1)) as reader:
        learner.call("SET", "key", "value")
        assert (reader.call("GET", "key"), list(reader.suffixes("k"))) == (b"value", ["ey"])
        with pytest.raises(AccessDenied, match=r"no permissions.*'set'"):
            reader.call("SET", "key", "other")
    wrong, untrusted = as_typed.replace("local", "wrong", 1), as_typed.partition("?")[0]
    for refused, cause in [(wrong, "invalid username-password"), (untrusted, "certificate")]:
        with opened(refused) as store, pytest.raises(AccessDenied, match=cause) as caught:
            store.call("GET", "key")
        shown = "".join(traceback.format_exception(caught.value)) + repr(Deployment(redis=refused))
        assert "only#" not in shown and "wrong/" not in shown


def test_a_reader_needs_no_other_right_on_a_cluster_and_follows_a_rebuild(
    start_redis, new_deployment
):
    _, url = start_redis("--cluster", "--secure")
    deployment, events = new_deployment(redis=url), streams.mixed(300)
    reader = deployment._replace(redis=url.replace("learner", "reader", 1))
    expected = streams.histories(streams.in_process(events))
    with Client(*reader[:4]) as client, serving_redis(reader) as api, Client(url=api) as over_http:
        catch_up(deployment, partitions=2)
        over_http.apply(events)
        catch_up(deployment)
        for chosen in ({"factors": 4}, None):
            for rec in (client, over_http):
                retry(rec.ping)  # it fails while the replica loads
                assert streams.histories(rec) == expected
                assert rec.recommend("u1") and rec.status().events == len(events)
            if chosen:
                rebuild_redis(deployment, chosen)
    with closing(Store(deployment)) as store:
        assert len({name.partition(":")[0] for name in store.suffixes(store.keys.states)}) == 1


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text("Z9/#?@:=&[], ", min_size=1), st.sampled_from(["", "/2", "?ssl_ca_certs=/a@b/c"]))
def test_a_password_may_hold_any_character_and_is_never_shown(password, rest):
    for written in (password, quote(password, "")):
        url = RedisUrl.parse(f"rediss://ann:{written}@host:6380{rest}")
        read = parse_url(url.at(url.hosts[0]))
        assert (read["username"], read["password"], read["port"]) == ("ann", password, 6380)
        assert str(url) == "host:6380" and "Z" not in repr(url)


@pytest.mark.parametrize("url", ["redis://:Zecret", "ann:Zecret@host", "redis://:Ze/cret@host:x"])
def test_a_url_that_cannot_be_read_is_not_repeated(url):
    with pytest.raises(ValueError, match="must have the form") as caught:
        Store(Deployment(redis=url))
    assert "Ze" not in str(caught.value)


def test_a_forked_child_has_connections_of_its_own(deployment):
    with closing(Store(deployment)) as store:
        parents = store.call("CLIENT", "ID")
        if not (child := os.fork()):
            try:
                os._exit(store.call("CLIENT", "ID") == parents)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        assert store.call("CLIENT", "ID") == parents
