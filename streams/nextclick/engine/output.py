"""What one call to the engine gives back. Objects and JSON are made only when they are asked for."""

from functools import cached_property
from itertools import chain, compress

from nextclick.engine.chunk import Chunk
from nextclick.engine.sessions.open_session import OpenSession, as_json, as_sessions
from nextclick.events.contract import Event, Profile, Recommendation, Reject, Session, ShownList


class Output:
    """`recommendations`, `lists`, `profiles` and `positions` have one entry for each event that was answered.

    `positions` says which that was: its index in the input. Impressions, redeliveries and rejects have none.
    """

    def __init__(self) -> None:
        self.chunks: list[Chunk] = []
        self.closed: list[OpenSession] = []
        self.rejects: list[Reject] = []
        self.redeliveries = 0

    @cached_property
    def positions(self) -> list[int]:
        return list(chain.from_iterable(compress(chunk.positions, chunk.plans) for chunk in self.chunks))

    @cached_property
    def recommendations(self) -> list[Recommendation]:
        return list(chain.from_iterable(map(Chunk.recommendations, self.chunks)))

    @cached_property
    def recommendations_json(self) -> list[bytes]:
        """What encoding `recommendations` gives, in far less time."""
        return list(chain.from_iterable(map(Chunk.json, self.chunks)))

    @cached_property
    def lists(self) -> list[ShownList]:
        return list(chain.from_iterable(map(Chunk.lists, self.chunks)))

    @cached_property
    def sessions(self) -> list[Session]:
        return as_sessions(self.closed)

    @cached_property
    def sessions_json(self) -> list[bytes]:
        """What encoding `sessions` gives, in far less time."""
        return as_json(self.closed)

    @property
    def answered(self) -> list[Event]:
        return list(chain.from_iterable(compress(chunk.events, chunk.plans) for chunk in self.chunks))

    @property
    def owners(self) -> list[OpenSession]:
        """The session of each answered event. It goes on changing."""
        return list(chain.from_iterable(compress(chunk.owners, chunk.plans) for chunk in self.chunks))

    @property
    def session_ids(self) -> list[str]:
        return [owner.session_id for owner in self.owners]

    @property
    def profiles(self) -> list[Profile | None]:
        """Each is still its session's own: copy one to keep it. None for an event without consent."""
        return [owner.profile if owner.key else None for owner in self.owners]
