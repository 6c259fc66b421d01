"""Variants are one product. A group has an item number of its own, under which its variants are learned."""

from functools import cached_property

import numpy as np

from nextclick.catalog.vocabulary import Vocabulary
from nextclick_models.base.compiled import Array, zero
from nextclick_models.base.signal import Expired, Sizes

GROUP = "\0"  # before a group's name among the item ids, since a site may number items and groups alike


class Variants:
    def __init__(self, items: Vocabulary[str]) -> None:
        self._items = items
        self.products: Array = np.zeros(items.capacity, np.uint32)
        self._product_of = self.products.data  # a view that gives plain numbers, three times as fast
        self.next_variant: Array = np.zeros(items.capacity, np.uint32)

    @cached_property
    def group_count(self) -> int:
        return int(np.count_nonzero(self.products[1 : self._items.end] == np.arange(1, self._items.end)))

    def product_number(self, item_id: str) -> int:
        """What an event's id stands for: an item, a variant's product or a group. 0 if unknown."""
        number = self._items.numbers.get(item_id)
        if number is None:
            return self._items.numbers.get(GROUP + item_id, 0)
        return self._product_of[number] or number

    def ids_of(self, numbers: Array) -> list[str]:
        """A product goes by its first variant."""
        first = np.where(self.products[numbers] == numbers, self.next_variant[numbers], 0)
        return [key.removeprefix(GROUP) for key in self._items.keys[np.where(first, first, numbers)].tolist()]

    def assign(self, item: int, product: int) -> None:
        """Makes the item a variant of this product or, with 0, of none."""
        self.__dict__.pop("group_count", None)
        chain, before = self.next_variant, self.products.item(item)
        while before and chain[before] != item:
            before = chain.item(before)
        if before:
            chain[before], chain[item] = chain[item], 0
        self.products[item] = product
        if product:
            # After the first, which stays the one to show, and in constant time.
            self.products[product], after = product, chain.item(product) or product
            chain[item], chain[after] = chain[after], item

    def arrays(self, used: Sizes) -> dict[str, Array]:
        return {"products": self.products[: used.items], "next_variant": self.next_variant[: used.items]}

    def sweep(self, expired: Expired) -> None:
        products = self.products[: len(expired.items)]
        for item in np.flatnonzero(expired.items & (products > 0)).tolist():
            self.assign(item, 0)
        zero(products, expired.items[products])

    def erase(self, key: str, slot: int) -> None:
        """It holds nothing by visitor."""
