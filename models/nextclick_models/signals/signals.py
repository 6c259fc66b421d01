"""The built-in signals together, as compiled code takes them."""

from typing import NamedTuple

from nextclick_models.base.pool import POOL_SIZE
from nextclick_models.signals.content import Content
from nextclick_models.signals.embeddings import Embeddings
from nextclick_models.signals.keywords import Keywords
from nextclick_models.signals.neighbours import Neighbours
from nextclick_models.signals.orders import Orders
from nextclick_models.signals.popularity import Popularity
from nextclick_models.signals.purchases import Purchases
from nextclick_models.signals.text_index import TextIndex
from nextclick_models.signals.trigrams import Trigrams


class Signals(NamedTuple):
    """Each field is a `Signal`, and its name is that of its section in a snapshot."""

    neighbours: Neighbours
    keywords: Keywords
    content: Content
    text: TextIndex
    popularity: Popularity
    embeddings: Embeddings
    trigrams: Trigrams
    purchases: Purchases
    orders: Orders

    @classmethod
    def empty(cls, max_items: int) -> "Signals":
        return cls(
            Neighbours.empty(max_items),
            Keywords.empty(),
            Content.empty(max_items),
            TextIndex.empty(max_items),
            Popularity.empty(max_items),
            Embeddings.empty(max_items),
            Trigrams.empty(),
            Purchases.empty(max_items),
            Orders.empty(max_items, POOL_SIZE),
        )
