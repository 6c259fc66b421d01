from types import SimpleNamespace
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from nextclick import Event
from nextclick.hosts.replica import observations

texts = st.text(max_size=300)
events = st.builds(Event, visitor_id=texts, type=st.just("view"), item_id=texts, query=st.none() | texts)


def as_message(key, value):
    return SimpleNamespace(key=key.encode, value=lambda: value, partition=lambda: 0, offset=lambda: 0)


@given(st.lists(st.lists(events, max_size=8), max_size=4), st.integers(20, 3000))
def test_observations_come_back_whole_however_they_are_cut(batches, limit):
    sent = [observations.Observation(7, None, batch, [1.5] * len(batch)) for batch in batches]
    with patch.object(observations, "MAX_RECORD_BYTES", limit):
        records = [record for n, each in enumerate(sent, 1) for record in observations.to_records(n, each)]
    assert all(len(value) <= limit for _, value in records)
    found = filter(None, map(observations.Assembler().add, [as_message(*record) for record in records]))
    assert [(batch.number, batch.decode()) for batch in found] == list(enumerate(sent, 1))
