"""Which experiments a session may count in. It need not have had a list from them."""

from collections.abc import Mapping
from datetime import datetime

from nextclick.events.rules import Experiment


def experiments_during(
    started_at: datetime, ended_at: datetime, experiments: Mapping[str, Experiment]
) -> dict[str, datetime | None]:
    """Each with its end, for `Session.experiments`."""
    return {
        rule_id: rule.ends_at
        for rule_id, rule in experiments.items()
        if (rule.starts_at or ended_at) <= ended_at and (rule.ends_at is None or started_at < rule.ends_at)
    }
