"""Bounds what one sender teaches.

What is held back is still answered, and still counts in the visitor's own history. While nearly all traffic
has one sender, as behind a proxy that hides its clients, nothing is held back: the site must still learn.
"""

from collections import OrderedDict
from collections.abc import Iterable

from msgspec import Struct, field
from xxhash import xxh3_64_intdigest

from nextclick.engine.sessions.allowance import FEWEST_OTHERS, MOST_SENDERS, TEACHING, is_alone
from nextclick.engine.sessions.lone_sender import LoneSender
from nextclick_models.base.arithmetic import DAY

_HALF_LIFE = DAY
_AGEING_STEP = 3600
_MOST_UNCONFIRMED = 100_000
_MOST_NAMED = 64  # items remembered for one sender


class _Sender(Struct, array_like=True):
    at: float
    sent: float = 0.0
    taught: float = 0.0
    named: dict[int, None] = field(
        default_factory=dict
    )  # hashes of its latest items, each with its funnel step


class InfluenceRecord(Struct):
    held_back: int = 0
    at: float = 0.0
    traffic: float = 0.0
    senders: dict[str, _Sender] = {}
    unconfirmed: dict[int, list[int]] = {}
    keyed: float = 0.0
    keyed_at: float = 0.0
    lone: LoneSender = field(default_factory=LoneSender)
    keyed_since: int = 0  # whole, so that counting several at once rounds as counting each does


class Influence:
    """`traffic` is a decayed count of the events that were not held back."""

    def __init__(self, saved: InfluenceRecord | None = None) -> None:
        saved = saved or InfluenceRecord()
        self.held_back, self.at, self.traffic = saved.held_back, saved.at, saved.traffic
        self.senders, self.unconfirmed = OrderedDict(saved.senders), OrderedDict(saved.unconfirmed)
        self._keyed, self._keyed_at, self._lone = saved.keyed, saved.keyed_at, saved.lone
        self._keyed_since = saved.keyed_since

    def record(self) -> InfluenceRecord:
        return InfluenceRecord(
            self.held_back,
            self.at,
            self.traffic,
            dict(self.senders),
            dict(self.unconfirmed),
            self._keyed,
            self._keyed_at,
            self._lone,
            self._keyed_since,
        )

    def confirm_order(self) -> None:
        """The site's server has sent a purchase in a session of the lone sender."""
        self._lone.count_order()

    def count_keyed(self, time: float, count: int) -> bool:
        """These join `traffic` at a sender's next event, so that a pause never leaves a stranger alone.

        Says whether the count was aged first.
        """
        if self._lone.name:
            self._lone.count_others(count)
        if is_due := time > self._keyed_at + _AGEING_STEP:
            keyed = self._keyed + self._keyed_since
            aged = keyed * 2 ** ((self._keyed_at - time) / _HALF_LIFE)
            self._keyed, self._keyed_at, self._keyed_since = max(aged, min(keyed, FEWEST_OTHERS)), time, 0
        self._keyed_since += count
        return is_due

    def is_lone(self, name: str) -> bool:
        return name == self._lone.name

    def judge(self, name: str, step: int, item_ids: Iterable[str], time: float) -> tuple[bool, bool]:
        """Whether a sender's event at this funnel step may teach, and whether they are bounded at all."""
        if time > self.at:
            if time // DAY > self.at // DAY:
                self._forget_lone_sender()
            self.traffic, self.at = (
                self.traffic * 2 ** (-(time - self.at) / _HALF_LIFE if self.at else 0),
                time,
            )
        self.traffic, self._keyed, self._keyed_since = self.traffic + self._keyed + self._keyed_since, 0.0, 0
        sender = self.senders.pop(name, None) or _Sender(self.at)
        self.senders[name] = sender
        if len(self.senders) > MOST_SENDERS:
            self.senders.popitem(last=False)
        left = 2 ** ((sender.at - self.at) / _HALF_LIFE)
        sender.at, sender.sent, sender.taught = self.at, sender.sent * left, sender.taught * left
        if self._lone.follow(name, time):
            self.traffic = sender.sent
        others = self.traffic - sender.sent
        if is_alone(others):
            self.traffic, sender.sent = self.traffic + 1, sender.sent + 1
            return True, False
        named = [xxh3_64_intdigest(each.encode(), step) for each in item_ids]
        # Each item counts once at each step, and a deeper step costs more since it weighs more.
        cost = max(len(named), 1) * step
        repeats = not sender.named.keys().isdisjoint(named)
        if repeats or sender.taught + cost > TEACHING.beside(others):
            self.held_back += 1
            return False, True
        self.traffic, sender.sent, sender.taught = self.traffic + 1, sender.sent + 1, sender.taught + cost
        sender.named |= dict.fromkeys(named)
        while len(sender.named) > _MOST_NAMED:
            del sender.named[next(iter(sender.named))]
        return True, True

    def _forget_lone_sender(self) -> None:
        """Senders get new names each day. A proxy's past must not then pass for other people's traffic."""
        if self.senders and is_alone(self.traffic - (last := next(reversed(self.senders.values()))).sent):
            self.traffic, last.sent = self.traffic - last.sent, 0.0

    def is_confirmed(self, name: str, witness: str, needed: int) -> bool:
        """Whether so many witnesses have now named this new item or keyword. Only hashes are kept."""
        key, own = xxh3_64_intdigest(name.encode()), xxh3_64_intdigest(witness.encode()) >> 32
        witnesses = list({*self.unconfirmed.pop(key, ()), own})
        if len(witnesses) >= needed:
            return True
        self.unconfirmed[key] = sorted(witnesses)
        if len(self.unconfirmed) > _MOST_UNCONFIRMED:
            self.unconfirmed.popitem(last=False)
        return False
