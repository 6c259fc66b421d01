"""The server of metrics and health."""

import pytest

from nextclick import NextclickError
from nextclick.monitoring.server import Monitor, new_registry


def test_a_taken_port_is_passed_over_unless_it_was_asked_for():
    with Monitor("127.0.0.1", None, new_registry(), list) as first:
        with Monitor("127.0.0.1", None, new_registry(), list) as second:
            assert second.port != first.port
        with pytest.raises(NextclickError, match=f"Cannot serve metrics on 127.0.0.1:{first.port}"):
            Monitor("127.0.0.1", first.port, new_registry(), list)
