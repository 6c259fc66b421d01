"""Sources beyond the compiled core, by name. One exists, and learns, only while a strategy in use has it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from nextclick.engine.methods import (
    baskets,
    classic,
    cohorts,
    critique,
    factors,
    links,
    own_items,
    people,
    sequences,
)
from nextclick.engine.methods.base import Source
from nextclick.engine.methods.plain import PlainSource, Proposal, Visit

if TYPE_CHECKING:
    from nextclick.engine.model import Model

__all__ = ["SOURCES", "PlainSource", "Proposal", "Source", "Visit"]

SOURCES: dict[str, Callable[["Model"], Source]] = {
    "recent": own_items.Recent,
    "given": own_items.Given,
    "critique": critique.Critiques,
    "cosine": classic.Cosine,
    "day_cosine": classic.DayCosine,
    "paths": sequences.Paths,
    "next_search": sequences.NextSearch,
    "baskets": baskets.Baskets,
    "links": links.Links,
    "factors": factors.Factors,
    "people": people.People,
    "cohorts": cohorts.Cohorts,
}
