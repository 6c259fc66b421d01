"""The HTTP API. Each module lists its operations, which make the routes and the OpenAPI document."""

from nextclick.web.api import catalog, events, health, recommendations, rules, trackers

OPERATIONS = [
    *events.OPERATIONS,
    *recommendations.OPERATIONS,
    *catalog.OPERATIONS,
    *rules.OPERATIONS,
    *trackers.OPERATIONS,
    *health.OPERATIONS,
]
