"""Association rules, for "bought together" and the cart page."""

from typing import TYPE_CHECKING

from nextclick.engine.methods.base import SessionSource, arrays_of, drop_from, rows_for, zero
from nextclick.engine.reasons import Reason
from nextclick_models.compiled import Array
from nextclick_models.methods import baskets

if TYPE_CHECKING:
    from nextclick.engine.batch import Batch
    from nextclick.engine.model import Model


class Baskets(SessionSource):
    """The shipped cart scenario keeps this running everywhere, so it sleeps until the first cart."""

    reasons = (Reason("bought_together", "Often in the same basket as {}", "item"),)
    record = baskets.BASKET

    def __init__(self, model: "Model") -> None:
        super().__init__(model)
        self._counts = baskets.Baskets.empty(model.settings.max_items)
        self._has_carts = False

    def run(self, batch: "Batch", wanted: Array) -> Array:
        found, board = rows_for(wanted), self.model.core.board
        self._has_carts = self._has_carts or bool(batch.visits["level"].max() >= baskets.IN_CART)
        if self._has_carts:
            baskets.run(self._counts, self.records, batch.visits, batch.asks, wanted, board, found)
        else:
            found["item"][:, 0] = 0
        return found

    def save(self) -> bytes:
        return bytes([self._has_carts])

    def load(self, saved: bytes) -> None:
        self._has_carts = any(saved)

    def arrays(self) -> dict[str, Array]:
        if not self._has_carts:
            return {}
        return arrays_of(self.model.items.end, **self._counts._asdict()) | {"baskets": self.used_records}

    def drop_items(self, dead: Array) -> None:
        if self._has_carts:
            for table in self._counts:
                drop_from(table, dead, dead)
            held = self.used_records["items"]
            zero(held, dead[held])
