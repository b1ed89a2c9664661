"""The kernel that splits record batches agrees with kafka-python."""

import random
import time
from contextlib import closing

from kafka import KafkaProducer, TopicPartition

from stream_rec.consumers import fetching
from stream_rec.storage.kafka.broker import Broker


def test_records_are_those_that_kafka_python_reads(deployment):
    draw, codecs = random.Random(0), [None, "gzip", "snappy", "lz4", "zstd", None]
    source, count = TopicPartition(deployment.topic, 0), 60 * len(codecs)

    def read(consumer):
        with closing(consumer):
            consumer.assign([source])
            consumer.seek(source, 7)  # within a batch
            records = []
            while consumer.position(source) < count:
                records += consumer.poll(1000, max_records=25).get(source, [])
        return records

    def essence(record):
        fields = [getattr(record, name) for name in fetching.Record.__struct_fields__]
        return *fields[:-1], list(record.headers)

    with closing(Broker(deployment)) as broker:
        broker.ensure_topic(deployment.topic)
        for at, codec in enumerate(codecs):
            options = {"compression_type": codec, "linger_ms": 50}
            with closing(KafkaProducer(bootstrap_servers=deployment.kafka, **options)) as producer:
                for number in range(60):
                    key = draw.choice([None, b"", b"key"])
                    value = draw.choice([b"", draw.randbytes(300), None if key else b"{}"])
                    headers = [("name", b"x")] if (at, number) == (5, 30) else None
                    when = int(1000 * time.time()) - draw.randrange(10**9)  # within the retention
                    producer.send(deployment.topic, value, key, headers, timestamp_ms=when)
                producer.flush()
        fetching.speed_up(quick := broker.consumer())
        ours, theirs = read(quick), read(broker.consumer())
    assert list(map(essence, ours)) == list(map(essence, theirs)) and len(ours) == count - 7
    assert {type(record) for record in ours} == {fetching.Record, type(theirs[0])}
