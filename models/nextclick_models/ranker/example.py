"""An example is a shortlist with its features."""

from nextclick_models.base.candidates import SHORTLIST
from nextclick_models.base.compiled import record
from nextclick_models.ranker.features import CONTEXT_COUNT, FEATURE_COUNT
from nextclick_models.signals.embeddings import CONTEXT_ITEMS, WIDTH

# Features that are zero for every candidate are left out of `used`, and cost the ranker nothing.
EXAMPLE = record(
    features=("f4", (FEATURE_COUNT, SHORTLIST)),
    context=("f4", CONTEXT_COUNT),
    items=("u4", SHORTLIST),
    session_vector=("f4", (1, WIDTH)),
    recent_items=("u4", CONTEXT_ITEMS),
    recent_weights=("f4", CONTEXT_ITEMS),
    used=("u1", FEATURE_COUNT),
    used_count="u1",
    size="u1",
    recent_count="u1",
)
