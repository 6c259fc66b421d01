from functools import partial

from hypothesis import given
from hypothesis import strategies as st

from nextclick.engine.sessions.idle_queue import IdleQueue
from nextclick.engine.sessions.open_session import OpenSession
from nextclick.events.contract import Profile

ACTIONS = st.tuples(
    st.sampled_from(["click", "click", "erase", "close"]), st.sampled_from("abcdef"), st.integers(0, 400)
)


@given(st.lists(ACTIONS, max_size=60))
def test_sessions_leave_in_the_order_that_sorting_gives(actions):
    sessions = {}
    queue = IdleQueue(0, sessions)
    for number, (action, visitor, time) in enumerate(actions):
        if action == "erase":
            sessions.pop(visitor, None)
        elif action == "close":
            due = sorted(
                (each.active_at, each.session_id) for each in sessions.values() if each.active_at < time
            )
            assert not due or queue.earliest < time
            closed = [sessions.pop(each.visitor_id) for each in iter(partial(queue.next_idle, time), None)]
            assert [(each.active_at, each.session_id) for each in closed] == due
        elif visitor in sessions:
            sessions[visitor].active_at = max(sessions[visitor].active_at, time)
        else:
            sessions[visitor] = OpenSession(
                f"{time % 7}-{number}", visitor, "", 0, time, time, time, Profile({})
            )
            queue.add(sessions[visitor])
