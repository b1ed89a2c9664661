"""The models: each learns from steps, proposes candidates and describes them to the blender."""

from stream_rec.models.base import Candidates, Context, Model, Votes

__all__ = ["Candidates", "Context", "Model", "Votes"]
