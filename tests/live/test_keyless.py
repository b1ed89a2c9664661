"""Records with no key land in any partition, and still take effect in the order of their making."""

import json
import random
import time
from contextlib import closing
from functools import reduce

import pytest
from kafka import KafkaProducer
from live import streams
from services import catch_up, eventually

from stream_rec.consumers import edits
from stream_rec.consumers.edits import Edit, EditOrder
from stream_rec.consumers.intake import DISORDER
from stream_rec.consumers.transfer import exported
from stream_rec.events import Event


@pytest.fixture(params=["CreateTime", "LogAppendTime"])
def send(request, deployment, admin):
    """Sends each event to a partition of its own drawing, and returns the receipt."""
    streams.create_topic(admin, deployment, request.param)
    draw = random.Random(0)
    with closing(KafkaProducer(bootstrap_servers=deployment.kafka, linger_ms=5)) as producer:
        yield lambda **event: producer.send(
            deployment.topic, json.dumps(event).encode(), partition=draw.randrange(2)
        )


def test_the_last_edit_of_an_item_stands(deployment, send):
    def edit_all(items, *edits):
        receipts = [send(type="item", item=item, **edit) for item in items for edit in edits]
        return max(receipt.get(30).timestamp for receipt in receipts) / 1000

    first = {"hidden": False, "title": "first", "categories": ["kept"], "attributes": {"a": 1}}
    hidden_at = edit_all(range(200), first, {"hidden": True})
    eventually(lambda: time.time() > hidden_at + max(DISORDER))
    edit_all(range(200), {"title": "last", "attributes": {"b": 2}})
    edit_all(range(1, 200, 2), {"hidden": False})
    catch_up(deployment)
    found = exported(deployment).items(range(200))
    assert [item.hidden for item in found] == [True, False] * 100
    for item in found:
        assert (item.title, item.categories) == ("last", ("kept",))
        assert item.attributes == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    ("made", "applied"),
    [
        (["item", "remove"], "remove"),
        (["remove", "item"], "item"),
        (["item", "remove", "item"], "item"),
        (["remove", "item", "remove"], "remove"),
    ],
)
def test_a_late_edit_neither_brings_an_item_back_nor_removes_it(made, applied):
    order = EditOrder(lambda _, stop: (stop, []))
    for at, type in enumerate(made[1:], 1):
        order.in_order(Edit(Event(item="tea", type=type), at, source=0), at)
    late = Event(item="tea", type=made[0], title="old" if made[0] == "item" else None)
    assert order.in_order(Edit(late, 0, source=1), 9) == Event(item="tea", type=applied)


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
