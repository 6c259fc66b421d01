"""Which experiments a session may count in. It need not have had a list from them."""

from collections.abc import Mapping
from datetime import UTC, datetime

from nextclick.events.rules import Experiment


def experiments_during(
    started: float, ended: float, experiments: Mapping[str, Experiment]
) -> dict[str, datetime | None]:
    """Each with its end, for `Session.experiments`."""
    started_at, ended_at = datetime.fromtimestamp(started, UTC), datetime.fromtimestamp(ended, UTC)
    return {
        rule_id: rule.ends_at
        for rule_id, rule in experiments.items()
        if (rule.starts_at or ended_at) <= ended_at and (rule.ends_at is None or started_at < rule.ends_at)
    }
