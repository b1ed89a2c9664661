"""The largest input that is accepted. docs/limits.md lists these for users."""

ID_LENGTH = 256  # characters in an id or a category's name
TITLE_LENGTH = 1_000
CATEGORIES = 64  # of one item
KIND_BYTES = 64  # of a kind's name, as UTF-8
KINDS = 128  # that the setting lists, and that are remembered by name
WORTH = 1_000_000  # of a kind, either way
DESCRIPTION_LENGTH = 10_000
ATTRIBUTES = 64  # in one event
ATTRIBUTE_LENGTH = 256  # characters in a value
ATTRIBUTE_VALUES = 256  # in an attribute's list
ATTRIBUTE_BYTES = 32 * 1024  # of one event's attributes as JSON
LIST_LENGTH = 1_000  # n
LIST_OFFSET = 10_000
FILTER_ATTRIBUTES = 20  # that `where` names; each takes up to two of a matcher's 63 bits
FILTER_VALUES = 1_000  # in one list of `where`, or in `category`
BOOSTS = 100  # categories
BOOST = 1_000_000  # the largest factor
ITEMS_IN_REQUEST = 100_000  # to exclude, to rank, or recently seen
RECORD_BYTES = 128 * 1024  # one event as JSON
BODY_BYTES = 16 * 1024 * 1024  # one HTTP request
BATCH_EVENTS = 10_000  # in one HTTP request
VARIANTS = 100  # pairs of a placement and a variant that have results
TOUCHES = 250  # a user's latest shown lists, clicks and purchases, among which a late one can fall
COMMAS = 1_000_000  # in one too: decoding builds every value before any can be counted
WAIT_SECONDS = 30.0  # for which one HTTP request waits for a write
CLOCK_SKEW = 24 * 3600  # seconds by which an event may be dated ahead
