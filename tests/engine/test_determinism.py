import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextclick import Engine, EngineSettings
from nextclick.events.rules import Boost, Campaign, Cap, Filter
from nextclick.simulator import TravelSite
from tests.engine.clicks import event, logs, restored, run, set_rules, visits

SITE = TravelSite(seed=1)
TRAFFIC = list(SITE.events(250))
few = settings(max_examples=12)


def shop(**options):
    engine = Engine(EngineSettings(**options))
    engine.update_catalog(SITE.catalog())
    return engine


def steered_shop():
    engine, cheap = shop(), (Filter("price", max=90),)
    set_rules(engine, a=Campaign(filters=cheap), b=Boost(by="stars"), c=Cap(attribute="destination", most=2))
    return engine


@few
@given(logs())
def test_partitions_may_share_a_call(events):
    given = [*events[:3], {"item_id": "no visitor"}, *events[3:], *events[-2:]]
    partitions = [ord(getattr(each, "visitor_id", "a")[-1]) % 3 for each in given]
    together, apart = Engine().process(given, partition=partitions), Engine()
    outputs = [apart.process([each], partition=at) for each, at in zip(given, partitions, strict=True)]
    assert together.recommendations == [made for each in outputs for made in each.recommendations]
    assert together.sessions == [session for each in outputs for session in each.sessions]
    assert together.positions == [at for at, each in enumerate(outputs) if each.positions]


def test_cutting_a_log_short_changes_no_earlier_list():
    whole, part = run(shop(), TRAFFIC)[0], run(shop(), TRAFFIC[:1234])[0]
    assert part == whole[: len(part)]


@pytest.mark.parametrize("make", [shop, steered_shop])
def test_batch_size_changes_nothing(make):
    assert run(make(), TRAFFIC, 1) == run(make(), TRAFFIC, 7) == run(make(), TRAFFIC, 5000)


@pytest.mark.parametrize("make", [shop, steered_shop])
def test_a_restored_snapshot_continues_identically(make):
    engine = make()
    engine.process(TRAFFIC[:1500])
    copy = restored(engine)
    assert (copy.stats(), dict(copy.catalog), copy.rules) == (
        engine.stats(),
        dict(engine.catalog),
        engine.rules,
    )
    assert run(copy, TRAFFIC[1400:]) == run(engine, TRAFFIC[1400:])


def test_the_catalogs_batch_size_changes_nothing():
    rows = [*SITE.catalog(), *(msgspec.structs.replace(row, available=False) for row in SITE.catalog()[::3])]
    together, apart = Engine(), Engine()
    together.update_catalog(rows)
    for row in rows:
        apart.update_catalog([row])
    assert run(together, TRAFFIC[:500]) == run(apart, TRAFFIC[:500])


def test_a_shorter_list_is_a_prefix_of_a_longer_one():
    for short, long in zip(run(shop(top=3), TRAFFIC)[0], run(shop(top=100), TRAFFIC)[0], strict=True):
        assert short["items"] == long["items"][:3] and len(long["items"]) == 100


@few
@given(logs(), st.integers(1, 14))
def test_any_log_gives_the_same_in_any_batches_and_across_a_snapshot(events, cut):
    assert run(Engine(), events, cut) == run(Engine(), events)
    engine = Engine()
    engine.process(events[:cut])
    assert run(restored(engine), events[cut:]) == run(engine, events[cut:])


def test_requests_and_events_without_consent_teach_nothing():
    noisy = []
    for number, each in enumerate(TRAFFIC[:1000]):
        other = msgspec.structs.replace(each, visitor_id=f"passing-{number}", event_id=None)
        noisy += [each, msgspec.structs.replace(other, consent=False)]
        noisy.append(msgspec.structs.replace(each, type="request", event_id=f"passing-{number}"))
    wanted = {each.event_id for each in TRAFFIC}
    plain, mixed = (run(shop(), log) for log in (TRAFFIC[:1000], noisy))
    assert [a["items"] for a in mixed[0] if a["event_id"] in wanted] == [a["items"] for a in plain[0]]
    assert not any(session["visitor_id"].startswith("passing") for session in mixed[1])


def test_an_event_without_consent_is_answered_from_itself_alone():
    engine = Engine()
    engine.process([*visits("a b", "x y"), event("ann", "x"), event("ann", "b", type="dismiss")])
    output = engine.process([event("ann", "a", 9, consent=False)])
    assert output.lists[0].item_ids[0] == "b" and "session" not in output.lists[0].sources
    assert output.profiles == [None] and engine.session("ann").event_count == 2


@few
@given(logs())
def test_an_output_says_which_input_each_list_answers(events):
    given = [
        msgspec.structs.replace(each, url=f"/{at}") if not each.event_id else each
        for at, each in enumerate(events)
    ]
    given[3:3] = [
        {"item_id": "no visitor"},
        event("v", "a", event_id="twice"),
        event("v", "a", event_id="twice"),
    ]
    output = Engine().process(given)
    assert 4 in output.positions and not {3, 5} & set(output.positions)
    for position, answered in zip(output.positions, output.answered, strict=True):
        assert msgspec.structs.replace(answered, event_id=given[position].event_id) == given[position]
