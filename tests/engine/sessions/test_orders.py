from hypothesis import given, settings
from hypothesis import strategies as st

from nextclick import Engine
from nextclick.events.contract import OrderLine
from nextclick.events.counting import revenue_of
from tests.engine.clicks import event, restored

PRICES = {"a": 1.0, "b": 10.0, "c": 100.0}


def purchase(items, seconds, visitor="ann", order_id="o1"):
    lines = tuple(OrderLine(item, 1, PRICES[item]) for item in items)
    value = sum(line.price for line in lines)
    return event(
        visitor, None, seconds, "purchase", item_ids=tuple(items), lines=lines, value=value, order_id=order_id
    )


def revenue(*outputs):
    return sum(
        revenue_of(each) for output in outputs for session in output.sessions for each in session.events
    )


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(st.lists(st.sampled_from("abc"), min_size=1, unique=True), st.sampled_from([1, 5000])),
        min_size=1,
        max_size=5,
    )
)
def test_a_line_counts_once_however_often_and_however_it_is_sent(parts):
    engine, outputs, seconds = Engine(), [], 0
    for items, gap in parts:
        seconds += gap
        outputs.append(engine.process([purchase(items, seconds)]))
        assert len(outputs[-1].lists) == 1
    assert revenue(*outputs, engine.close_sessions()) == sum(
        PRICES[item] for item in {item for items, _ in parts for item in items}
    )


def test_only_the_same_visitors_same_order_is_a_repeat_also_after_a_restore():
    engine = Engine()
    engine.process([purchase("a", 0)])
    engine = restored(engine)
    engine.process([purchase("a", 1), purchase("a", 2, visitor="bob"), purchase("a", 3, order_id="o2")])
    assert revenue(engine.close_sessions()) == 3
