"""`stream-rec top --all --out`, from Redis."""

import json

from streams import crowd, ids

from stream_rec.commands.export_lists import CHUNK


def test_workers_write_the_lists_that_a_client_gets(connect, start_learner, spawn, tmp_path):
    start_learner(stored_lists=False, blend=False)
    client, out = connect(), tmp_path / "lists.jsonl"
    client.learn_many(crowd(users=3 * CHUNK, each=2))
    users = sorted(client.users())
    job = spawn("top", "--all", "--out", str(out), "--offset", "2")
    assert job.wait() == 0, job.log()
    lists = [json.loads(line) for line in out.read_text().splitlines()]
    assert sorted(one["user"] for one in lists) == users
    for one in lists[::100]:
        expected = ids(client.recommend(one["user"], offset=2))
        assert [entry["item"] for entry in one["items"]] == expected
