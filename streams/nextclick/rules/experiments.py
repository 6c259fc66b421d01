"""Which lists an experiment covers, and which variant a person gets."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime

from xxhash import xxh3_64_intdigest

from nextclick.errors import NextclickError
from nextclick.events.contract import Event, user_hash
from nextclick.events.rules import CONTROLS, Experiment, Rule, Variant
from nextclick.rules.rulebook import scenario_named

_NEVER = datetime.max.replace(tzinfo=UTC)


def covers(experiment: Experiment, scenario: str, rules: Mapping[str, Rule]) -> bool:
    """One that names no scenario leaves alone those with a strategy of their own, unless it has a control."""
    if experiment.scenarios:
        return scenario in experiment.scenarios
    return experiment.has_control or not scenario_named(scenario, rules).strategy


def strategy_in(
    experiment: Experiment, variant: Variant, scenario: str, rules: Mapping[str, Rule]
) -> str | None:
    """The variant's strategy, or None where the scenario keeps its own."""
    replaces = (
        experiment.scenarios or variant.strategy in CONTROLS or not scenario_named(scenario, rules).strategy
    )
    return variant.strategy if replaces and covers(experiment, scenario, rules) else None


def subject_of(event: Event) -> str | None:
    """Whom an experiment assigns, as far as the event alone tells: a signed-in user, or else the device."""
    if not event.consent:
        return None
    return user_hash(event.user_id) if event.user_id else event.visitor_id


def draw(salt: str, subject: str) -> float:
    return xxh3_64_intdigest(subject.encode(), xxh3_64_intdigest(salt.encode())) / 2**64


def variant_of(experiment_id: str, experiment: Experiment, subject: str) -> Variant:
    left = draw(experiment_id, subject) * sum(variant.weight for variant in experiment.variants)
    for variant in experiment.variants:
        left -= variant.weight
        if left < 0:
            break
    return variant


def overlaps(experiment_id: str, rules: Mapping[str, Rule], now: datetime) -> Iterator[str]:
    """A sentence for each other experiment that covers one of its scenarios at some time from now on."""
    one = rules[experiment_id]
    for other_id, other in rules.items():
        if other_id == experiment_id or not (isinstance(one, Experiment) and isinstance(other, Experiment)):
            continue
        start = max(now, one.starts_at or now, other.starts_at or now)
        named = one.scenarios + other.scenarios
        shared = [name for name in named if covers(one, name, rules) and covers(other, name, rules)]
        if start < min(one.ends_at or _NEVER, other.ends_at or _NEVER) and (shared or not named):
            where = f"the scenario {shared[0]}" if shared else "all scenarios"
            yield f"The experiment “{other.name or other_id}” runs in {where} at the same time."


def refuse_overlaps(
    changed_ids: Iterable[str], before: Mapping[str, Rule], after: Mapping[str, Rule], now: datetime
) -> None:
    """For new changes only, since stored ones must load. An overlap that was there before may stay."""
    for rule_id in changed_ids:
        if isinstance(after.get(rule_id), Experiment):
            earlier = set(overlaps(rule_id, before, now)) if rule_id in before else set()
            if found := sorted(set(overlaps(rule_id, after, now)) - earlier):
                raise NextclickError(f"{found[0]} End it first, or choose other scenarios or dates.")
