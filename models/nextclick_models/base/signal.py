"""What the engine needs from anything that learns."""

from typing import NamedTuple, Protocol

from nextclick_models.base.compiled import Array


class Sizes(NamedTuple):
    """One past the highest number in use, of items and of keywords."""

    items: int
    keywords: int
    restoring: bool = False

    def part(self, array: Array, end: int) -> Array:
        """For an array whose used length the signal itself keeps, and so does not know before a restore."""
        return array if self.restoring else array[:end]


class Expired(NamedTuple):
    """For each item and keyword number in use: whether it is about to be given to another."""

    items: Array
    keywords: Array


class Signal(Protocol):
    def arrays(self, used: Sizes) -> dict[str, Array]:
        """Contiguous views of what it has learned. A snapshot saves them, and a restore fills them in."""

    def sweep(self, expired: Expired) -> None:
        """Forgets the expired items and keywords, wherever it holds their numbers."""

    def erase(self, key: str, slot: int) -> None:
        """Forgets the visitor with this hash and slot. The slot is 0 if the engine no longer knows them."""
