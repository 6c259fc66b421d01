"""A snapshot of each released format must go on opening. Never remake one: add a file for a new format."""

import lzma
from pathlib import Path

import pytest

from nextclick import Engine
from nextclick.engine import snapshot
from tests.engine.clicks import event, items_for

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("version", range(1, snapshot.VERSION + 1))
def test_a_released_snapshot_opens_whole(version):
    with lzma.open(STORED / f"format-{version}.snapshot.xz") as file:
        engine = Engine.restore(file)
    assert engine.stats()[:3] == (3, 6, 3)
    assert engine.catalog["tent"].attributes == {"category": "shelter"} and list(engine.rules) == ["sale"]
    assert engine.excluded("ann") == ["stove"] and engine.keywords("tent")[0].clicks == pytest.approx(
        1, rel=1e-3
    )
    assert engine.session("ann").profile.items == {"tent": 1, "stove": 6}
    assert engine.process([event("ann", "tent", 1, event_id="1")]).redeliveries == 1
    assert engine.process([event("erased", "tent")]).rejects
    campaign, neighbour = items_for(engine, event("cy", "tent", 9))
    assert (campaign.rule_id, neighbour.reason) == ("sale", "Visitors who viewed Tent also viewed this")
