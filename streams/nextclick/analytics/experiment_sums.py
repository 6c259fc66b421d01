"""An experiment's sums over its visitors, kept as what each day changed."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from nextclick.analytics.facts import Counts, day_of
from nextclick.events.trimmed import TimedCounts

MEASURES = ("clicks", "views", "price_checks", "converted", "revenue")
SIZES_A_DOUBLING = 4
CAPPED_SHARE, FEWEST_CAPPED = 0.01, 3  # of buyers


class Activity(Counts):
    """What a person did from their first sight of an experiment.

    `clicks` are on its lists, and `crossed` counts the impressions of another variant than their own. The
    others count whatever the item, so that a holdout has them too.
    """

    impressions: int = 0
    clicks: int = 0
    views: int = 0
    price_checks: int = 0
    purchases: int = 0
    revenue: float = 0.0
    crossed: int = 0

    @classmethod
    def of(cls, steps: Iterable[TimedCounts]) -> "Activity":
        total = cls()
        for step in steps:
            total.views += step.views
            total.price_checks += step.price_checks
            total.purchases += step.purchases
            total.revenue += step.revenue
        return total

    def measures(self) -> tuple[float, ...]:
        """A refund of an order from before the experiment takes nobody below nothing."""
        return self.clicks, self.views, self.price_checks, self.purchases > 0, max(round(self.revenue, 4), 0)


class Moments(NamedTuple):
    """A measure for each visitor: its mean, and its sample variance."""

    mean: float
    variance: float


class VariantSums(Counts):
    """Sums over a variant's visitors. All who were `assigned` got a list; those `exposed` also saw one.

    Of these, `crossed` saw another variant too, and `earlier` were counted by release 0.1's method.
    """

    assigned: int = 0
    exposed: int = 0
    clicks: float = 0.0
    clicks_squared: float = 0.0
    views: float = 0.0
    views_squared: float = 0.0
    price_checks: float = 0.0
    price_checks_squared: float = 0.0
    converted: float = 0.0
    converted_squared: float = 0.0
    revenue: float = 0.0
    revenue_squared: float = 0.0
    crossed: int = 0
    earlier: int = 0

    def estimate(self, measure: str) -> Moments:
        """One of `MEASURES`, over the exposed visitors."""
        total, squares = getattr(self, measure), getattr(self, f"{measure}_squared")
        mean = total / max(self.exposed, 1)
        return Moments(mean, max(squares - total * mean, 0.0) / max(self.exposed - 1, 1))


class SizeSums(Counts):
    """Of the visitors whose revenue is of one size."""

    visitors: int = 0
    revenue: float = 0.0
    revenue_squared: float = 0.0


def size_of(revenue: float) -> int:
    """
    >>> size_of(64), size_of(65), round(largest_of(25))
    (24, 25, 76)
    """
    return math.ceil(SIZES_A_DOUBLING * math.log2(revenue))


def largest_of(size: int) -> float:
    return math.pow(2, size / SIZES_A_DOUBLING)


def capped_size(buyers: Counter[int]) -> int | None:
    """The size that the largest buyers are counted as. None with no buyers."""
    left, sizes = max(FEWEST_CAPPED, CAPPED_SHARE * buyers.total()), sorted(+buyers)
    while len(sizes) > 1 and buyers[sizes[-1]] <= left:
        left -= buyers[sizes.pop()]
    return sizes[-1] if sizes else None


@dataclass
class ExperimentSums:
    """`days` is by variant and day, in UTC. `sizes` is by those and the size of a visitor's revenue."""

    days: defaultdict[tuple[str, datetime], VariantSums] = field(
        default_factory=lambda: defaultdict(VariantSums)
    )
    sizes: defaultdict[tuple[str, datetime, int], SizeSums] = field(
        default_factory=lambda: defaultdict(SizeSums)
    )

    def assign(self, variant: str, at: datetime, count: int) -> None:
        self.days[variant, day_of(at)].assigned += count

    def expose(self, variant: str, at: datetime) -> None:
        self.days[variant, day_of(at)].exposed += 1

    def change(self, variant: str, at: datetime, before: Activity, after: Activity) -> None:
        """Takes in one visitor's new total in the place of their old one."""
        day, olds, news = day_of(at), before.measures(), after.measures()
        sums = self.days[variant, day]
        sums.crossed += bool(after.crossed) - bool(before.crossed)
        for name, old, new in zip(MEASURES, olds, news, strict=True):
            if new != old:
                setattr(sums, name, getattr(sums, name) + new - old)
                setattr(sums, f"{name}_squared", getattr(sums, f"{name}_squared") + new * new - old * old)
        for sign, revenue in ((-1, olds[-1]), (1, news[-1])):
            if revenue and olds[-1] != news[-1]:
                self.sizes[variant, day, size_of(revenue)].add(
                    SizeSums(sign, sign * revenue, sign * revenue**2)
                )

    def add(self, other: "ExperimentSums") -> None:
        for key, sums in other.days.items():
            self.days[key].add(sums)
        for size, part in other.sizes.items():
            self.sizes[size].add(part)

    def totals(self) -> dict[str, VariantSums]:
        totals: defaultdict[str, VariantSums] = defaultdict(VariantSums)
        for (variant, _), sums in self.days.items():
            totals[variant].add(sums)
        return dict(totals)

    def buyers(self) -> Counter[int]:
        """Of all variants together, by size."""
        buyers: Counter[int] = Counter()
        for (_, _, size), part in self.sizes.items():
            buyers[size] += part.visitors
        return buyers

    def by_day(self, capped_size: int | None) -> Iterator[tuple[datetime, dict[str, VariantSums]]]:
        """The totals at the end of each day, with no visitor's revenue above the capped size."""
        changes: defaultdict[datetime, dict[str, VariantSums]] = defaultdict(dict)
        for (variant, day), sums in self.days.items():
            changes[day][variant] = replace(sums)
        if capped_size is not None:
            # From the sizes alone, since a huge order leaves no precision in a sum that it is taken out of.
            for variants in changes.values():
                for sums in variants.values():
                    sums.revenue = sums.revenue_squared = 0.0
            cap = largest_of(capped_size)
            for (variant, day, size), part in self.sizes.items():
                sums = changes[day].setdefault(variant, VariantSums())
                sums.revenue += part.revenue if size <= capped_size else part.visitors * cap
                sums.revenue_squared += (
                    part.revenue_squared if size <= capped_size else part.visitors * cap**2
                )
        totals: defaultdict[str, VariantSums] = defaultdict(VariantSums)
        for day in sorted(changes):
            for variant, sums in changes[day].items():
                totals[variant].add(sums)
            yield day, {variant: replace(sums) for variant, sums in totals.items()}
