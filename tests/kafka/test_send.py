from types import SimpleNamespace
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from nextclick.kafka import send
from tests.hosts.harness import view


@given(st.lists(st.integers(0, 10_000).map(lambda ms: ms / 1000), max_size=30), st.sampled_from([0.5, 1, 60]))
def test_paced_events_leave_in_order_when_they_are_due(seconds, speed):
    log, clock = [view("ann", "tent", each) for each in sorted(seconds)], SimpleNamespace(now=50.0)
    fake = SimpleNamespace(
        monotonic=lambda: clock.now, sleep=lambda pause: setattr(clock, "now", clock.now + pause)
    )
    with patch.object(send, "time", fake):
        left = [(event, clock.now - 50) for batch in send.paced(log, speed) for event in batch]
    assert [event for event, _ in left] == log
    for event, at in left:
        assert (
            abs((event.timestamp - log[0].timestamp).total_seconds() / speed - at) <= send.STEP_SECONDS + 1e-9
        )
