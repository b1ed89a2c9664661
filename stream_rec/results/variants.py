"""Which users get personal lists, and which are held back to compare them with."""

import hashlib

from stream_rec.events.checks import Id

PERSONAL, CONTROL = "stream-rec", "control"


def variant_of(user: Id | None, control: float) -> str:
    """Depends on the id alone, and a user in the control group stays there if the share grows."""
    if not control or user is None:
        return PERSONAL
    digest = hashlib.blake2b(str(user).encode(), digest_size=4, person=b"control").digest()
    return CONTROL if int.from_bytes(digest) < control * 2**32 else PERSONAL
