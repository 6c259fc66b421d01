"""The HTTP API. Each module lists its operations, which make the routes and the OpenAPI document."""

from nextclick.api.operations import (
    catalog,
    erasures,
    events,
    health,
    keys,
    recommendations,
    results,
    rules,
    trackers,
)

OPERATIONS = [
    *events.OPERATIONS,
    *recommendations.OPERATIONS,
    *catalog.OPERATIONS,
    *results.OPERATIONS,  # before the rules, whose ids may hold slashes
    *rules.OPERATIONS,
    *trackers.OPERATIONS,
    *erasures.OPERATIONS,
    *keys.OPERATIONS,
    *health.OPERATIONS,
]
