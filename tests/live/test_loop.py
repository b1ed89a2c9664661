"""The learning loop, on a log and a store in memory."""

from types import SimpleNamespace

from live import streams

from stream_rec.runtime import loop
from stream_rec.runtime.core import Core
from stream_rec.settings import Settings


def test_a_long_batch_is_learned_whole_and_gives_no_more_examples_than_the_ration(monkeypatch):
    monkeypatch.setattr(loop, "YOUNG", 0)
    monkeypatch.setattr(loop, "EXAMPLES_A_SECOND", 0)
    core, events = Core(Settings.of(), fits_inline=False), streams.mixed(1500)
    waiting = [loop.Batch(0, events[a:b], range(a, b), b) for a, b in [(0, 10), (10, 1500)]]
    learned = []

    def learn(batch, backlog):
        core.apply(batch.events, backlog)
        learned.extend(batch.offsets)
        assert batch.end == len(learned)

    log = SimpleNamespace(backlog=0, read=lambda _: [waiting.pop(0)])
    idle = dict.fromkeys(["publish", "tend", "keep", "finish"], lambda *_: 0)
    loop.run(core, log, SimpleNamespace(learn=learn, **idle), lambda _: bool(waiting))
    assert learned == list(range(1500))
    assert loop.EXAMPLES_AT_ONCE <= core.examples.count < loop.EXAMPLES_AT_ONCE + loop.TURN
    assert streams.tables(core) == streams.tables(streams.in_process(events))
