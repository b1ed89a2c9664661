"""Model files of every released format open whole. Run this file to add the present format's."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from streams import columns, ids, mixed

from stream_rec import Recommender
from stream_rec.ranking.blender import Blender
from stream_rec.storage import model_file

STORED = Path(__file__).parent / "stored"
EVENTS = mixed(2500, users=80, items=40)


def contents(rec):
    return {
        "histories": {str(user): list(map(list, rec.history(user))) for user in rec.users()[:5]},
        "titles": [item.title for item in rec.items([1, 2])],
        "best": [ids(rec.recommend(user, 1)) for user in rec.users()[:5]],
        "blender": rec.ranker.versions.current.version,
        "examples": rec.core.examples.count,
    }


@pytest.mark.parametrize("format", range(1, model_file.FORMAT + 1))
def test_stored_model_opens_whole_and_goes_on(format, tmp_path):
    (tmp_path / "model").write_bytes(gzip.decompress((STORED / f"{format}.rec.gz").read_bytes()))
    rec = Recommender.load(tmp_path / "model")
    assert contents(rec) == json.loads((STORED / f"{format}.json").read_text())
    rec.learn_one("newcomer", 1, 5)
    assert len(rec.recommend("newcomer")) == 10


def test_stored_blender_of_format_2_scores_as_it_did():
    """Format 1 is inside the model file of that format."""
    blender = Blender.from_bytes((STORED / "blender-2.npz").read_bytes(), 4)
    scores = [forest.score(np.eye(4, dtype="f4")) for forest in (blender.ranking, blender.rating)]
    expected = json.loads((STORED / "blender-2.json").read_text())
    assert np.ravel(scores) == pytest.approx(expected, abs=1e-5)


if __name__ == "__main__":
    rec, path = Recommender(), STORED / f"{model_file.FORMAT}.rec"
    rec.learn_many(columns(EVENTS))
    rec.set_item(1, title="Heat", categories=["Crime"])
    rec.core.examples.count = 20  # or they would be most of the file
    rec.save(path)
    path.with_suffix(".rec.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
    path.with_suffix(".json").write_text(json.dumps(contents(rec)) + "\n")
    path.unlink()
