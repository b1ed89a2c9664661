"""What other producers may put in the topic."""

import json
import time
from contextlib import closing
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st
from kafka import KafkaConsumer, KafkaProducer
from live import streams
from services import catch_up

from stream_rec.consumers.intake import Intake
from stream_rec.events import schema
from stream_rec.events.clock import Clock
from stream_rec.settings import Settings
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.redis.checkpoints import Position

UNUSABLE = [
    (b"{not json", "JSON"),
    (b"\xff\xfe\x00", "JSON"),
    (None, "bytes long"),
    (b'{"user": "a", "item": "b", "x": ' + b"[" * 50_000 + b"]" * 50_000 + b"}", "JSON"),
    (b'{"user": "a", "item": "b", "timestamp": 1, "x": "' + b"x" * 200_000 + b'"}', "bytes long"),
    (b'{"user": "a", "item": "b", "rating": 1e9, "timestamp": 1}', "rating"),
    (b'{"user": "a", "item": "b", "timestamp": 4070908800}', "future"),
    (b'{"user": "", "item": "b", "timestamp": 1}', "user"),
]


def rating(item, **fields):
    return json.dumps({"user": "ann", "item": item, "rating": 4} | fields).encode()


def test_unusable_records_are_dead_lettered_and_the_rest_is_learned(deployment, connect):
    records = [record for at, (bad, _) in enumerate(UNUSABLE) for record in (rating(at), bad)]
    streams.send_raw(deployment, records)
    catch_up(deployment)
    status = connect().status()
    assert (status.events, status.refused, status.lag) == (len(UNUSABLE), len(UNUSABLE), 0)
    dead = KafkaConsumer(
        deployment.dead_topic, bootstrap_servers=deployment.kafka, auto_offset_reset="earliest"
    )
    with closing(dead):
        for at, (_, reason) in enumerate(UNUSABLE):
            letter = json.loads(next(dead).value)
            assert (letter["partition"], letter["offset"]) == (0, 2 * at + 1)
            assert reason in letter["reason"]


def test_compressed_records_without_keys_are_learned(deployment, client):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        with closing(
            KafkaProducer(bootstrap_servers=deployment.kafka, compression_type=codec)
        ) as p:
            p.send(deployment.topic, rating(codec, padding="x" * 1000)).get(30)
    assert client.wait("0-4")
    assert [rated.item for rated in client.history("ann")] == codecs


def test_a_record_with_no_timestamp_is_dated_by_kafka(deployment, client):
    sent = int(time.time()) - 86_400 + 0.25  # Kafka may delete a much older record at any moment
    with closing(KafkaProducer(bootstrap_servers=deployment.kafka)) as producer:
        producer.send(deployment.topic, rating("heat"), timestamp_ms=int(1000 * sent)).get(30)
    assert client.wait("0-1")
    assert client.history("ann") == [("heat", 4, sent)]


def test_only_committed_transactions_are_learned(own_kafka, new_deployment):
    deployment = new_deployment(**own_kafka.up())
    streams.send_raw(deployment, [rating("plain")])
    producer = KafkaProducer(bootstrap_servers=deployment.kafka, transactional_id=deployment.topic)
    with closing(producer):
        producer.init_transactions()
        for item, end in [
            ("kept", producer.commit_transaction),
            ("not", producer.abort_transaction),
        ]:
            producer.begin_transaction()
            producer.send(deployment.topic, rating(item)).get(30)
            end()
    catch_up(deployment)
    assert [rated.item for rated in streams.exported(deployment).history("ann")] == [
        "plain",
        "kept",
    ]


VALUES = st.one_of(
    st.sampled_from([None, True, "", "7", "rating", "unrate", "x" * 257, [], 5, 5.01, 1.7e12, 9e9]),
    st.integers(-(2**70), 2**70),
    st.floats(-1, 6),
)
FIELDS = st.sampled_from(["user", "item", "rating", "timestamp", "type", "title"])


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.dictionaries(FIELDS, VALUES, max_size=2))
def test_the_quick_way_in_agrees_with_the_checks(changed):
    value = rating(**{"item": "heat", "timestamp": 1} | changed)
    meta = SimpleNamespace(shards=1, lineage="", settings=Settings.of())
    intake = Intake(Broker(Deployment()), meta, lambda _: 0)
    record = SimpleNamespace(value=value, headers=[], partition=0, offset=0, timestamp=2000)
    taken = intake.read(0, [record], 1, Position("", 0)).events
    try:
        expected = [Clock().dated(schema.checked(schema.decode(value), (0, 5)), 2.0)]
    except ValueError:
        expected = []

    def essence(event):
        return event.type, event.user, event.item, event.rating, event.timestamp

    assert list(map(essence, taken)) == list(map(essence, expected))
