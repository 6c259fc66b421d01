"""The file of a released server that was killed."""

import sqlite3
from contextlib import closing

from tests.stored.fixtures import (
    assert_later_changes_hold,
    assert_still_learned,
    assert_totals_went_on,
    ids,
    unpack,
)
from tests.stored.hosts import Embedded, totals


def test_a_server_applies_the_journal_and_goes_on(release, tmp_path):
    expected = unpack(release / "embedded.tar.xz", tmp_path)

    def stop():
        host.server.terminate()
        assert host.server.wait() == 0, host.log(host.server)
        assert "Skipped" not in host.log(host.server)

    with Embedded(tmp_path) as host:
        host.serve()
        assert {path: host.call("GET", path) for path in expected["resources"]} == expected["resources"]
        assert host.http.get("/v1/catalog/map-5").status_code == 404

        visitors = ("cy", "ann", "erased", "erased-later")
        cy, ann, *erased = (host.call("GET", "/v1/recommendations", visitor_id=each) for each in visitors)
        assert (cy["event_id"], ids(cy)) == (
            expected["in_snapshot"]["event_id"],
            ids(expected["in_snapshot"]),
        )
        assert ann["recommendation_id"] == expected["latest"]["recommendation_id"]
        assert all(each["fallback"] for each in erased)

        # The totals below would show a redelivery that counted.
        host.call("POST", "/v1/events", expected["redelivered"])
        for strategy, recorded in expected["requests"].items():
            assert_still_learned(strategy, host.answers(recorded["events"]), recorded["lists"])
        host.call("POST", "/v1/events", expected["closers"])
        stop()
        with closing(sqlite3.connect(tmp_path / "nextclick.db")) as connection:
            assert_totals_went_on(totals(connection, expected["queries"]), expected)

        host.serve()  # on the file as this release has written it
        assert_later_changes_hold(host.answers)
        stop()
