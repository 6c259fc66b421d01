"""What a list says of each item: the source that found it, and a true sentence fit to show."""

from typing import Literal, NamedTuple

from nextclick_models.base import candidates


class Reason(NamedTuple):
    """The `{}` in `text` stands for the candidate's cause, which is an item or a keyword."""

    source: str
    text: str
    cause: Literal["item", "keyword", "rule"] | None = None


_OF_MODELS = {
    candidates.VIEWED: Reason("session", "You viewed this earlier"),
    candidates.VIEWED_ON_EARLIER_VISIT: Reason("history", "You viewed this on an earlier visit"),
    candidates.VIEWED_TOGETHER: Reason("neighbours", "Visitors who viewed {} also viewed this", "item"),
    candidates.RELATED: Reason("neighbours", "Related to {}", "item"),
    candidates.CHOSEN_AFTER_SEARCH: Reason("keywords", "Chosen by visitors who searched for {}", "keyword"),
    candidates.RELATED_TO_SEARCH: Reason("keywords", "Chosen after searches spelled like yours"),
    candidates.SIMILAR: Reason("content", "Similar to {}", "item"),
    candidates.MATCHES_SEARCH: Reason("content", "Matches your search"),
    candidates.POPULAR: Reason("popular", "Popular with other visitors"),
    candidates.IN_CATALOG: Reason("catalog", "From the catalog"),
    candidates.GIVEN: Reason("given", "Among your results"),
    candidates.BOUGHT_TOGETHER: Reason("bought_together", "Bought together with {}", "item"),
    candidates.BOUGHT_BEFORE: Reason("purchases", "You bought this before"),
    candidates.BOUGHT_OFTEN: Reason("purchases", "You often buy this"),
    candidates.WANTED_LATER: Reason("neighbours", "Visitors came back for this after {}", "item"),
}
CAMPAIGN, PINNED, NEW_ITEM = range(len(_OF_MODELS), len(_OF_MODELS) + 3)

BUILT_IN = (
    *(_OF_MODELS[code] for code in range(len(_OF_MODELS))),
    Reason("campaign", "Featured{}", "rule"),
    Reason("pin", "Featured{}", "rule"),
    Reason("new", "New in the catalog"),
)
