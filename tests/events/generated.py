"""Values for property tests."""

from hypothesis import settings
from hypothesis import strategies as st

from nextclick.events import limits
from nextclick.events.values import NO_ID

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
words = st.text(min_size=1, max_size=6)
odd = st.sampled_from(
    [*sorted(NO_ID), " null", "\t", "x" * (limits.ID_LENGTH + 1), "View", -1, 7, 1.5, 1e15, None]
)
anything = st.recursive(
    odd | words | st.booleans(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=4,
)
