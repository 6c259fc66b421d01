"""Association rules, for "bought together" and the cart page."""

from nextclick.engine.model.model import Model
from nextclick.engine.reasons import Reason
from nextclick.engine.sources import Batch, rows_for
from nextclick.engine.strategies import Strategy
from nextclick.methods.session_source import SessionSource
from nextclick_models.base.compiled import Array, zero
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.signals import baskets


class Baskets(SessionSource):
    """It runs on every site, so it sleeps until the first cart."""

    name = "baskets"
    reasons = (Reason("bought_together", "Often in the same basket as {}", "item"),)
    record = baskets.BASKET
    reads_events = False

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._counts = baskets.BasketCounts.empty(model.settings.max_items)
        self._has_carts = False

    def run(self, batch: Batch, wanted: Array) -> Array:
        found = rows_for(wanted)
        self._has_carts = self._has_carts or bool(batch.states["level"].max() >= baskets.IN_CART)
        if self._has_carts:
            baskets.run(batch.input(wanted), self._counts, self.records, found)
        else:
            found["item"][:, 0] = 0
        return found

    def save(self) -> bytes:
        return bytes([self._has_carts])

    def load(self, saved: bytes) -> None:
        self._has_carts = any(saved)

    def arrays(self, used: Sizes) -> dict[str, Array]:
        return self._counts.arrays(used) | {"sessions": self.used_records} if self._has_carts else {}

    def sweep(self, expired: Expired) -> None:
        if self._has_carts:
            self._counts.sweep(expired)
            held = self.used_records["items"]
            zero(held, expired.items[held])


BOUGHT_TOGETHER = Strategy((Baskets,), skips_cart=True)
