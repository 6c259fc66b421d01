"""The ranker's inputs, by name. To add one, list it here and fill it in extraction.py.

Snapshots store weights under these names, so never give an old name a new meaning.
"""

from collections import namedtuple
from typing import Any

# Of each candidate, with the weight that the linear term starts from: a fair ranking before any click.
FEATURES = {
    # Its share of each kind of row, by slow and by fast counts: the pool's columns, in the pool's order.
    "after_slow": 1.0,
    "after_fast": 0.0,
    "before_slow": 0.5,
    "before_fast": 0.0,
    "earlier_after_slow": 0.5,
    "earlier_after_fast": 0.0,
    "earlier_before_slow": 0.25,
    "earlier_before_fast": 0.0,
    "second_order_slow": 0.25,
    "second_order_fast": 0.0,
    "query_clicks_slow": 1.0,
    "query_clicks_fast": 0.0,
    "term_clicks_slow": 0.5,
    "term_clicks_fast": 0.0,
    "stem_clicks_slow": 0.5,
    "stem_clicks_fast": 0.0,
    "past_searches_slow": 0.25,
    "past_searches_fast": 0.0,
    "postings_slow": 0.25,
    "postings_fast": 0.0,
    # Popularity
    "clicks_5_minutes": 0.0,
    "clicks_hour": 0.0,
    "clicks_day": 0.5,
    "clicks_week": 0.0,
    "age": 0.0,
    "return_rate": 0.0,
    "item_bias": 1.0,
    "prescore": 0.5,
    # Embeddings
    "cooccurs_with_last": 0.5,
    "cooccurs_with_earlier": 0.0,
    "target_match": 1.0,
    # The visitor's own history
    "in_session": -0.5,
    "recency": 0.0,
    "runs": 0.0,
    "interest": 0.0,
    "since_seen": 0.0,
    "in_history": 0.0,
    "sessions_with_item": 0.0,
    # Content. The catalog's first four attributes are weighed one by one.
    "search_matches": 3.0,
    "shared_codes": 0.5,
    "price_gap": -0.5,
    **{f"like_last_{attribute}": 0.25 for attribute in range(4)},
    **{f"like_earlier_{attribute}": 0.25 for attribute in range(4)},
}

# Of the session, and so the same for all candidates. They act through the hidden units alone.
_OF_SESSION = [
    "constant", "clicks", "first_item", "revisit_share", "gap", "last_row_slow", "last_row_fast", "is_search",
    "since_search", "is_revisit", "funnel_level", "weekend", "earlier_sessions", "last_in_history",
    "last_age", "last_clicks",
]  # fmt: skip
CONTEXT = [
    *_OF_SESSION,
    *(f"unused_{place}" for place in range(-len(_OF_SESSION) % 16)),
]  # whole SIMD vectors

FEATURE_COUNT, CONTEXT_COUNT = len(FEATURES), len(CONTEXT)


def _positions(names: Any) -> Any:
    return namedtuple("Positions", names)(*range(len(names)))


# Compiled code reads these as constants: `AT.age` is that feature's row.
AT, CONTEXT_AT = _positions(FEATURES), _positions(CONTEXT)
