"""An item that is removed is in no answer, whatever arrives later, until it is described again."""

from streams import NOW, crowd, ids

from stream_rec.verbs import Item


def test_removed_item_leaves_every_answer_and_starts_anew_when_described(rec):
    rec.learn_many(crowd())
    rec.set_item("i1", "Kettle", ["Kitchen"], attributes={"price": 9})
    rec.learn_one("ann", "i1", 5, NOW)
    assert any("i1" in entry.because for entry in rec.recommend("ann"))
    rec.remove_item("i1")
    rec.remove_item("never seen")
    assert rec.history("ann") == rec.similar("i1") == rec.recommend("bo", category="Kitchen") == []
    assert rec.items(["i1"]) == [Item()]
    assert not any(entry.because for entry in rec.recommend("ann"))

    rec.learn_one("cy", "i1", 5, NOW)  # from a page that was still open
    rec.learn_one("cy", "never seen", 5, NOW)
    for entries in (rec.recommend("ann", 99), rec.recommend("bo", 99)):
        assert set(ids(entries)) == {f"i{number}" for number in range(60)} - {"i1"}
    assert "i1" not in ids(rec.similar("i2", 99))
    assert rec.rank("ann", ["i1", "i59"]) == ["i59", "i1"]

    rec.set_item("i1", "Toaster")
    assert "i1" in ids(rec.recommend("ann", 99))
    assert rec.items(["i1"]) == [Item("Toaster")]
    assert rec.similar("i1") == []
