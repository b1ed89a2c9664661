"""The largest input that is accepted. docs/limits.md lists these for users."""

ID_LENGTH = 256  # characters in an id or a category's name
TITLE_LENGTH = 1_000
CATEGORIES = 64  # of one item
LIST_LENGTH = 1_000  # n
ITEMS_IN_REQUEST = 100_000  # to exclude, to rank, or recently seen
RECORD_BYTES = 128 * 1024  # one event as JSON
BODY_BYTES = 16 * 1024 * 1024  # one HTTP request
BATCH_EVENTS = 10_000  # in one HTTP request
VARIANTS = 100  # pairs of a placement and a variant that have results
TOUCHES = 250  # a user's latest shown lists, clicks and purchases, among which a late one can fall
CLOCK_SKEW = 24 * 3600  # seconds by which an event may be dated ahead
