"""The HTTP API. Each module lists its operations, which make the routes and the OpenAPI document."""

from nextclick.api.operations import catalog, erasures, events, health, keys, recommendations, rules, trackers

OPERATIONS = [
    *events.OPERATIONS,
    *recommendations.OPERATIONS,
    *catalog.OPERATIONS,
    *rules.OPERATIONS,
    *trackers.OPERATIONS,
    *erasures.OPERATIONS,
    *keys.OPERATIONS,
    *health.OPERATIONS,
]
