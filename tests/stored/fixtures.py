"""Opening a fixture, and comparing lists with those that it recorded."""

import json
import re
import tarfile
from pathlib import Path

from tests.stored.shop import event

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
# These lists follow from stored counts alone. The others also rest on the ranker or on how text is analysed.
COUNTING = {
    *("neighbours", "keywords", "popular", "recent", "cosine", "day_cosine", "markov", "best_path"),
    *("top_paths", "next_search", "bought_together", "factors", "history", "similar_visitors", "returning"),
    *("cohorts", "followers"),
}


def unpack(archive, folder):
    """Writes the archive's files into the folder, and returns what their release did next."""
    with tarfile.open(archive) as files:
        for member in files:
            (folder / member.name).write_bytes(files.extractfile(member).read())
    return json.loads((folder / "expected.json").read_text())


def examples(release, language, page=""):
    """The code blocks of a release's manual, or of one of its pages."""
    pages = re.split("^## ", (release / "manual.md").read_text(), flags=re.MULTILINE)
    text = "".join(each for each in pages if each.startswith(page))
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def ids(recommendation):
    return [item["item_id"] for item in recommendation["items"]]


def own_items(strategy, recommendations):
    """Without the items that fill a short list."""
    fillers = {"catalog", "new"} if strategy == "popular" else {"catalog", "new", "popular"}
    return [
        (each["event_id"], item["item_id"])
        for each in recommendations
        for item in each["items"]
        if item["source"] not in fillers
    ]


def assert_still_learned(strategy, recommendations, recorded):
    found, wanted = own_items(strategy, recommendations), own_items(strategy, recorded)
    assert wanted
    assert not any(each.get("notice") for each in recommendations)
    if strategy in COUNTING:
        assert found == wanted, strategy
    else:
        assert len({*found} & {*wanted}) >= len(wanted) / 2, strategy


def assert_later_changes_hold(answers):
    """Of what a host got after its snapshot. `answers` takes events and gives their lists."""
    asked = [
        ("offers", {"scenario": "offers"}),
        ("at-rope", {"item_id": "rope", "options": {"strategy": "neighbours"}}),
        ("stranger", {"options": {"top": 100}}),
        ("bob", {"options": {"top": 100}}),
    ]
    events = [
        event(visitor, 0, "request", event_id=f"later {visitor}", **fields) for visitor, fields in asked
    ]
    offers, at_rope, stranger, bob = answers(events)
    assert [(item["item_id"], item["rule_id"]) for item in offers["items"] if item["source"] == "pin"] == [
        ("compass", "later")
    ]
    assert own_items("neighbours", [at_rope]) == [("later at-rope", "hook")]
    assert {"lamp-1", "lamp-3"} <= set(ids(stranger)) - set(ids(bob))
    assert not {"map-5", "lamp-2", "sold-out"} & set(ids(stranger))


def assert_totals_went_on(found, expected):
    """What was clicked in new lists depends on the ranker, so most totals need only have grown."""
    for table in ("sessions", "rejects", "erasures"):
        assert found[table] == expected["totals"][table], table
    # Four visitors only ask for lists, five each. Release 0.1 took those for visits.
    hours, visits, events, *others = expected["totals"]["traffic"]
    assert found["traffic"] == [hours, visits - 4, events - 20, *others]
    for table, stored in expected["stored_totals"].items():
        assert all(now >= then for now, then in zip(found[table], stored, strict=True)), table
