"""How large input may be. Lengths of text are in characters."""

MESSAGE_BYTES = 1_000_000
EVENT_BYTES = 65_536
NESTING = 32
BATCH_EVENTS = 1_000
BATCH_SHARED_BYTES = 2_000_000  # a batch's own context, times the events that inherit it
ID_LENGTH = 512
ITEM_IDS = 1_000
QUERY_LENGTH = 1_000
FACETS = 50
FACET_VALUES = 200
TRAITS = 50
NAME_LENGTH = 200
VALUE_LENGTH = 512
CATALOG_ROW_BYTES = 131_072
ATTRIBUTES = 500
ATTRIBUTE_VALUES = 2_000  # in all the lists of a row
EMBEDDING_LENGTH = 4_096
# How much of its original text a reject keeps.
ORIGINAL_LENGTH = 65_536
