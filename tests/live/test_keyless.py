"""Records with no key land in any partition, and still take effect in the order of their making."""

import json
import random
import time
from contextlib import closing
from functools import reduce

import pytest
from kafka import KafkaProducer
from services import catch_up

from stream_rec.consumers import edits
from stream_rec.consumers.edits import Edit, EditOrder
from stream_rec.events import Event


@pytest.fixture(params=["CreateTime", "LogAppendTime"])
def send(request, deployment, admin):
    """Sends events one after another, each to a partition of its own drawing."""
    topic = {"num_partitions": 2, "configs": {"message.timestamp.type": request.param}}
    admin.create_topics({deployment.topic: topic})
    admin.wait_for_topics([deployment.topic])
    draw = random.Random(0)
    with closing(KafkaProducer(bootstrap_servers=deployment.kafka)) as producer:

        def send(**event):
            record = json.dumps(event).encode()
            return producer.send(deployment.topic, record, partition=draw.randrange(2)).get(30)

        yield send


def test_the_last_edit_of_an_item_stands(deployment, send, connect):
    for item in range(40):
        send(type="item", item=item, hidden=False, title="first", categories=["kept"])
        sent = send(type="item", item=item, hidden=True)
        while time.time() * 1000 < sent.timestamp + 1:  # in one millisecond, hiding wins
            pass
        send(type="item", item=item, title="last", **{"hidden": False} if item % 2 else {})
    catch_up(deployment)
    found = [(it.title, it.categories, it.hidden) for it in connect().items(range(40))]
    assert found == [("last", ("kept",), not item % 2) for item in range(40)]


@pytest.mark.parametrize("seed", range(30))
def test_edits_in_any_order_of_arrival_end_as_in_the_order_of_their_times(seed, monkeypatch):
    monkeypatch.setattr(edits, "SPARE_ITEMS", -3)
    monkeypatch.setattr(edits, "LOOK_BACK_MS", 2)
    draw = random.Random(seed)

    def describe(at):
        fields = {"title": draw.choice([None, str(at)]), "hidden": draw.choice([None, True, False])}
        return Edit(Event(item=draw.randrange(4), type="item", **fields), at, draw.randrange(3))

    def apply(catalogue, event):
        named = {(event.item, name): getattr(event, name) for name in ("title", "hidden")}
        return catalogue | {key: value for key, value in named.items() if value is not None}

    def read(time_ms, stop):
        start = next((at for at in range(stop) if log[at].time_ms >= time_ms), stop)
        return start, log[start:stop]

    made = [describe(at) for at in range(40)]
    delays = [draw.randrange(30) for _ in range(3)]
    log, applied = sorted(made, key=lambda edit: edit.time_ms + delays[edit.source]), []
    for offset, edit in enumerate(log):
        if not offset or draw.random() < 0.1:  # the learner starts again
            order = EditOrder(read)
        applied.append(order.in_order(edit, offset))
    assert reduce(apply, applied, {}) == reduce(apply, [edit.event for edit in made], {})
