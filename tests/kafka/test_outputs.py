from types import SimpleNamespace
from unittest.mock import patch

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from nextclick import Event, Session
from nextclick.events.contract import Keyword, Profile, ShownList
from nextclick.kafka import outputs
from tests.hosts.harness import START

texts = st.text(max_size=300)
events = st.builds(Event, visitor_id=texts, type=st.just("view"), item_id=texts, query=st.none() | texts)


@given(st.lists(events, max_size=12), st.lists(texts, max_size=12), st.integers(1500, 5000))
def test_a_session_of_any_shape_is_cut_to_fit(happened, item_ids, limit):
    profile = Profile(dict.fromkeys(item_ids, 1), tuple(Keyword("word", each, 1.0) for each in item_ids))
    lists = [ShownList("id", "event", "home", tuple(item_ids), ()) for _ in happened]
    session = Session("id", "ann", START, START, len(happened), happened, profile, lists)
    with patch.object(outputs, "MAX_RECORD_BYTES", limit):
        [value] = outputs.encode_sessions(
            SimpleNamespace(sessions=[session], sessions_json=[msgspec.json.encode(session)])
        )
    stored = msgspec.json.decode(value, type=Session)
    assert len(value) <= limit
    assert stored.event_count == len(happened)
    assert all(event in happened for event in stored.events)
    assert stored == session or len(msgspec.json.encode(session)) > limit
