"""The ranker's inputs, by name. To add one, list it here and fill it in extraction.py.

Snapshots store weights under these names, so never give an old name a new meaning.
"""

from collections import namedtuple
from typing import Any

# Of each candidate. With it, the weights that the linear term starts from: a fair ranking before any example.
FEATURES = {
    # name: (item page, search, home, cart, results)
    # Its share of each kind of row, by slow and by fast counts: the pool's columns, in the pool's order.
    "after_slow": (1, 0.25, 0, 0.5, 0.5),
    "after_fast": (0, 0, 0, 0, 0),
    "before_slow": (0.5, 0.1, 0, 0.25, 0.25),
    "before_fast": (0, 0, 0, 0, 0),
    "earlier_after_slow": (0.5, 0.1, 0.5, 0.25, 0.25),
    "earlier_after_fast": (0, 0, 0, 0, 0),
    "earlier_before_slow": (0.25, 0.1, 0.25, 0.1, 0.1),
    "earlier_before_fast": (0, 0, 0, 0, 0),
    "second_order_slow": (0.25, 0, 0.1, 0, 0),
    "second_order_fast": (0, 0, 0, 0, 0),
    "query_clicks_slow": (1, 1, 0, 0, 0.5),
    "query_clicks_fast": (0, 0, 0, 0, 0),
    "term_clicks_slow": (0.5, 0.5, 0, 0, 0.25),
    "term_clicks_fast": (0, 0, 0, 0, 0),
    "stem_clicks_slow": (0.5, 0.5, 0, 0, 0.25),
    "stem_clicks_fast": (0, 0, 0, 0, 0),
    "past_searches_slow": (0.25, 0.25, 0, 0, 0.1),
    "past_searches_fast": (0, 0, 0, 0, 0),
    "postings_slow": (0.25, 0.25, 0, 0, 0),
    "postings_fast": (0, 0, 0, 0, 0),
    "next_visit_slow": (0, 0, 1, 0, 0),
    "next_visit_fast": (0, 0, 0, 0, 0),
    "directly_after_slow": (0.25, 0, 0, 0, 0),
    "directly_after_fast": (0, 0, 0, 0, 0),
    # Popularity
    "clicks_5_minutes": (0, 0, 0, 0, 0),
    "clicks_hour": (0, 0, 0.25, 0, 0),
    "clicks_day": (0.5, 0.25, 0.5, 0, 0),
    "clicks_week": (0, 0, 0.5, 0.5, 0),
    "clicks_ever": (0, 0, 0, 0, 0),
    "age": (0, 0, 0, 0, 0),
    "return_rate": (0, 0, 0, 0, 0),
    "item_bias": (1, 1, 0, 0, 0),
    "prescore": (0.5, 0.25, 0.5, 0, 0),
    # Visits that began with it
    "entries_minute": (0, 0, 0, 0, 0),
    "entries_5_minutes": (0, 0, 0, 0, 0),
    "entries_3_hours": (0, 0, 0, 0, 0),
    "entries_2_weeks": (0, 0, 0, 0, 0),
    # Embeddings learned from clicks
    "cooccurs_with_last": (0.5, 0, 0.25, 0, 0),
    "cooccurs_with_earlier": (0, 0, 0, 0, 0),
    "target_match": (1, 1, 0, 0, 0),
    # Learned for it after the latest two items
    "trigram_weight": (0, 0, 0, 0, 0),
    # The visitor's own history
    "in_session": (-0.5, -0.5, 0, 0, 1),
    "recency": (0, 0, 0, 0, 1),
    "is_last": (0, 0, 0, 0, 0),
    "level_reached": (0, 0, 0, 0, 0),
    "runs": (0, 0, 0, 0, 0),
    "interest": (0, 0, 0, 0, 0),
    "since_seen": (0, 0, 0, 0, 0),
    "in_history": (0, 0, 0, 0, 0),
    "sessions_with_item": (0, 0, 0, 0, 0),
    # Content. The catalog's first four attributes are weighed one by one.
    "search_matches": (3, 1, 0, 0, 0),
    "same_category_if_untitled": (0.75, 0, 0, 0, 0),
    "shared_codes": (0.5, 0, 0, 0, 0.25),
    "same_price": (0.5, 0, 0, 0, 0),
    "price_gap": (-0.5, 0, 0, 0, 0),
    **{f"like_last_{attribute}": (0.25, 0, 0, 0, 0.25) for attribute in range(4)},
    **{f"like_earlier_{attribute}": (0.25, 0, 0, 0, 0.25) for attribute in range(4)},
    "text_like_last": (3, 0, 1, 1, 1),
    "text_like_others": (1, 0, 1, 1, 0.5),
    "text_rank": (1, 0, 0, 0, 0),
    "meaning_while_unclicked": (20, 0, 0, 0, 0),
    # How its text matches the query
    "has_every_word": (1, 4, 0, 0, 0),
    "query_share": (1, 4, 0, 0, 0),
    "query_share_by_field": (0, 3, 0, 0, 0),
    "exact_words": (0, 4, 0, 0, 0),
    "title_share": (0, 1, 0, 0, 0),
    # The buyer's own purchases
    "bought": (0, 0, 0, 0, 0),
    "bought_count": (0, 1, 4, 4, 1),
    "bought_portion": (0, 0, 0, 0, 0),
    "bought_share": (0, 0, 0, 0, 0),
    "bought_orders": (0, 0, 0, 0, 0),
    "bought_since": (0, 0, 0, 0, 0),
    "bought_lately": (0, 0, 0, 0, 0),
    "bought_on_this_weekday": (0, 0, 0, 0, 0),
    "bought_at_this_hour": (0, 0, 0, 0, 0),
    "due_by_own_gap": (0, 0, 0, 0, 0),
    "due_by_usual_gap": (0, 0, 0, 0, 0),
    "bought_again_rate": (0, 0, 0, 0, 0),
    "kind_already_bought": (0, 0, -2, -1, 0),
    # Orders
    "ordered": (0, 0, 0, 0, 0),
    "order_cosines": (0, 0, 0, 2.5, 0),
    "order_best_cosine": (0, 0, 0, 0, 0),
    "order_mean_cosine": (0, 0, 0, 0, 0),
    "order_votes": (0, 0, 0, 0.5, 0),
    # The cart, item by item. A cart's item is familiar if this buyer bought it on an earlier visit.
    "order_best_confidence": (0, 0, 0, 0, 0),
    "cosines_with_familiar": (0, 0, 0, 0, 0),
    "cosines_with_unfamiliar": (0, 0, 0, 0, 0),
    "last_bought_with_cart": (0, 0, 0, 0, 0),
    "cart_bias": (0, 0, 0, 1, 0),
    # Its place among the site's own results
    "given_place": (0, 0, 0, 0, -2),
    "given_first": (0, 0, 0, 0, 0),
    "just_after_last_click": (0, 0, 0, 0, 0),
    "after_last_click": (0, 0, 0, 0, 0),
    "from_last_click": (0, 0, 0, 0, 0),
}

# Of the session, and so the same for all candidates. They act through the hidden units alone.
_OF_SESSION = [
    "constant", "clicks", "first_item", "revisit_share", "gap", "last_row_slow", "last_row_fast", "is_search",
    "since_search", "is_revisit", "funnel_level", "weekend", "earlier_sessions", "last_in_history",
    "last_age", "last_clicks", "listed", "bought_items", "since_order",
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
