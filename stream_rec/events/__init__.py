"""The event, and the checks that every way in applies to it."""

from stream_rec.events.schema import Event

__all__ = ["Event"]
