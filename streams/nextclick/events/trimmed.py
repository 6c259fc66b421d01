"""What a long session keeps of the events and lists that it has dropped."""

from msgspec import Struct


class Trimmed(Struct, omit_defaults=True, gc=False):
    events: int = 0
