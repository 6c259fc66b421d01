"""An engine and a gateway's copy must agree after the same changes."""

from datetime import UTC, datetime

import pytest

from nextclick import CatalogRow, Engine
from nextclick.changes import Changes, Erasure, apply_changes
from nextclick.events.contract import visitor_hash
from nextclick.events.rules import Block, RuleChange, Scenario
from nextclick.hosts.gateway.config import GatewayConfig
from nextclick.settings import Settings


@pytest.mark.parametrize(
    "make", [Engine, lambda: GatewayConfig(Settings(), tuple)], ids=["engine", "gateway"]
)
def test_all_changes_but_an_invalid_rule_are_applied(make, caplog):
    target, block = make(), Block(item_id="stove")
    rules = [RuleChange("a", block), RuleChange("b", Scenario(strategy="absent")), RuleChange("c", block)]
    apply_changes(target, Changes([CatalogRow("tent"), CatalogRow("lamp")], rules=rules))
    erasure = Erasure(visitor_hash("ann"), datetime.now(UTC))
    apply_changes(target, Changes(removed=["lamp", "rowless"], rules=[RuleChange("a")], erasures=[erasure]))

    assert (list(target.catalog), target.catalog.removed) == (["tent"], {"lamp", "rowless"})
    assert target.rules == {"c": block}
    assert [(record.message, record.rule) for record in caplog.records] == [("Skipped a rule", "b")]
