from nextclick.monitoring.engine_metrics import EngineMetrics
from nextclick.monitoring.server import new_registry


def test_a_failed_source_is_counted_and_logged_once(caplog):
    metrics, registry = EngineMetrics(), new_registry()
    registry.register(metrics)
    for held_back in (3, 4):
        metrics.measure({"cart": (10, 2.5)}, held_back, {"mine": "KeyError"})
    assert registry.get_sample_value("nextclick_ranker_loss_total", {"placement": "cart"}) == 2.5
    assert registry.get_sample_value("nextclick_held_back_events_total") == 4
    assert registry.get_sample_value("nextclick_failed_sources") == 1
    assert [(record.source, record.cause) for record in caplog.records] == [("mine", "KeyError")]
