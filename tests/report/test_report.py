import json
import re
import subprocess
import sys
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextclick.analytics.facts import Traffic
from nextclick.events.log import read_log
from nextclick.report.calendar import Week, main_period, timeline
from nextclick.report.insights import Insights
from nextclick.report.log_summary import REDELIVERY, LogSummary
from nextclick.report.page import write_report
from nextclick.settings import EngineSettings

MONDAY = datetime(2025, 3, 3, tzinfo=UTC)
MARKUP = "</script><img src=x onerror=alert(1)>"


def row(visitor, minute, **fields):
    return {"visitor_id": visitor, "timestamp": (MONDAY + timedelta(minutes=minute)).isoformat(), **fields}


ROWS = [
    row("ann", 600, type="enter", referrer="https://www.news.example/a"),
    row("ann", 601, query="Red Tent", facets={"size": "2"}),
    row("ann", 602, item_id="tent", event_id="once"),
    row("ann", 602, item_id="tent", event_id="once"),
    row("ann", 603, type="purchase", item_id="tent", value=120),
    row("ann", 700, item_id="stove"),
    row("bob", 640, query=MARKUP, result_count=0),
    row("bob", 641, query="red  tent"),
    row("bob", 642, item_id="tent"),
    row("crawler", 650, item_id="tent", user_agent="Googlebot/2.1 (+http://www.google.com/bot.html)"),
    row("undefined", 660, item_id="tent"),
]


def write(folder, rows):
    path = folder / "events.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def totals_of(folder, rows, zone="UTC"):
    with read_log([write(folder, rows)]) as log:
        return LogSummary(log, EngineSettings(time_zone=zone))


def hours(counts):
    return defaultdict(Traffic, {hour: Traffic(sessions=count) for hour, count in counts.items()})


def nextclick(*arguments):
    command = [sys.executable, "-m", "nextclick", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_small_log_gives_the_figures_that_a_count_by_eye_gives(tmp_path):
    totals = totals_of(tmp_path, ROWS)
    insights = Insights(totals.summary, totals.zone, str)

    assert (totals.rows, totals.accepted, totals.set_aside[REDELIVERY]) == (11, 9, 1)
    total = insights.total
    assert (total.sessions, total.bots, total.events, total.revenue) == (3, 1, 8, 120)
    assert insights.top("search")[0] == (("red tent",), 2)
    assert insights.top("facet") == [(("size", "2"), 1)]
    assert insights.top("dead_end") == insights.top("no_results") == [((MARKUP,), 1)]
    assert insights.top("referrer") == [(("",), 2), (("news.example",), 1)]
    assert [(step.name, step.sessions, step.kept) for step in insights.funnel()] == [
        ("All sessions", 3, None),
        ("Viewed an item", 3, 1),
        ("Purchased", 1, 1 / 3),
    ]
    assert list(insights.lengths().series[0].values[:4]) == [1, 0, 1, 1]


def test_hours_are_on_the_sites_clock_even_half_an_hour_from_utc(tmp_path):
    totals = totals_of(
        tmp_path, [row("a", 18 * 60 + 20, item_id="x"), row("b", 18 * 60 + 40, item_id="x")], "Asia/Kolkata"
    )
    week = Week(totals.summary.traffic, totals.zone)
    assert (week.mean(0, 23), week.mean(1, 0)) == (1, 1)


def test_a_weekday_that_the_log_holds_twice_is_not_counted_twice():
    week = Week(hours({MONDAY + timedelta(hours=hour): 2 for hour in range(8 * 24)}), UTC)
    assert week.by_weekday().series[0].values == [48] * 7
    assert week.by_hour().series[0].values == [2] * 24


def test_one_wrong_clock_does_not_stretch_the_timeline():
    traffic = hours({datetime(1970, 1, 1, tzinfo=UTC): 1, MONDAY: 200, MONDAY + timedelta(hours=2): 100})
    line = timeline(traffic, UTC, *main_period(traffic))
    assert {label: each.sessions for label, each in line.periods.items()} == {
        "Mon 00:00": 200,
        "Mon 01:00": 0,
        "Mon 02:00": 100,
    }


@given(
    st.dictionaries(st.integers(0, 3000), st.integers(1, 9), min_size=1),
    st.sampled_from([1, 10]),
    st.sampled_from(["UTC", "Europe/Rome", "Asia/Kathmandu", "America/Santiago"]),
)
def test_a_timeline_and_a_week_lose_no_session(counts, stretch, zone):
    traffic = hours({MONDAY + timedelta(hours=hour * stretch): count for hour, count in counts.items()})
    line = timeline(traffic, ZoneInfo(zone), min(traffic), max(traffic))
    assert sum(each.sessions for each in line.periods.values()) == sum(counts.values())
    week = Week(traffic, ZoneInfo(zone))
    assert all(
        week.shade(at.weekday(), at.hour) for at in (hour.astimezone(ZoneInfo(zone)) for hour in traffic)
    )


def test_the_command_writes_one_page_that_needs_no_other_file(tmp_path):
    catalog, page = tmp_path / "catalog.csv", tmp_path / "report.html"
    catalog.write_text("item_id,title\ntent,<b>Dome</b> tent\n")
    done = nextclick("report", write(tmp_path, ROWS), "--catalog", catalog, "--out", page)

    assert done.returncode == 0, done.stderr
    html = page.read_text()
    assert "&lt;b&gt;Dome&lt;/b&gt; tent" in html
    assert "&lt;img src=x" in html and MARKUP not in html
    assert "Of 11 rows, 9 were accepted and 2 set aside." in html
    assert not re.search(r'<(script|link|img)[^>]+(src|href)="(?!data:)', html)


@pytest.mark.parametrize("only", [ROWS[-2], row("ann", 0, item_id="tent", consent=False)])
def test_a_log_with_no_visitors_session_says_so(tmp_path, only):
    write_report(totals_of(tmp_path, [only]), {}, "log", tmp_path / "report.html")
    assert "There are no sessions to describe" in (tmp_path / "report.html").read_text()


def test_a_slip_cannot_overwrite_the_log(tmp_path):
    log = write(tmp_path, ROWS)
    done = nextclick("report", log, "--out", log)
    assert done.returncode == 1 and "does not end in .html" in done.stderr
    assert log.read_text().startswith("{")
