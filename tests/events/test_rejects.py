import json

import pytest

from nextclick.events.parse import Parser
from nextclick.events.settings import InputSettings
from tests.events import written

BAD = {"visitor_id": "secret", "item_id": "a", "timestamp": "soon"}
GA4 = written.ga4(written.visits()[2]) | {"user_pseudo_id": "secret", "event_timestamp": "soon"}


@pytest.mark.parametrize(
    ("refusing", "consenting", "fields"),
    [
        (BAD | {"consent": False}, BAD | {"consent": True}, {}),
        (BAD | {"Consent": "No"}, BAD | {"query": "age of consent", "marketing_consent": False}, {}),
        (BAD | {"gdpr": {"ok": 0}}, BAD | {"gdpr": {"ok": 1}}, {"consent": "gdpr.ok"}),
        (GA4 | {"privacy_info": {"analytics_storage": "No"}}, GA4, {}),
        ('{"visitor_id": "secret", "consent": false', '{"visitor_id": "secret", "consent": true', {}),
    ],
)
def test_only_a_refusal_of_consent_hides_the_text_and_detail(refusing, consenting, fields):
    parser = Parser(InputSettings(fields=fields))
    hidden, kept = (
        parser.parse(r if isinstance(r, str) else json.dumps(r), "") for r in (refusing, consenting)
    )
    assert (hidden.reason, hidden.original, hidden.detail) == (kept.reason, "", "")
    assert "secret" in kept.original
    assert kept.detail


@pytest.mark.parametrize("time", ["soon", "45365.4167", "", "2999-01-01"])
def test_a_tables_row_is_hidden_by_a_refusal_too(read, time):
    _, rejects = read(f"visitor_id,timestamp,item_id,consent\nann,{time},a,no\nbob,{time},a,yes\n")
    assert [each.original[:3] for each in rejects] == ["", "bob"]


@pytest.mark.parametrize(
    "address", ["203.0.113.5", "2001:db8::5", "2001:db8:0:0:0:0:0:5", "::ffff:203.0.113.5"]
)
@pytest.mark.parametrize(
    "text",
    [
        "2024/03/14 10:00:00 [error] 7#7: open() failed, client: ADDRESS, server: shop",
        'h2 2024-03-14T10:00:00Z app/shop ADDRESS:4711 - 0 200 "GET https://shop/ HTTP/2.0"',
        'ADDRESS - - [14/Mar/2024:10:00:00 +0000] "GET /a HTTP/1.1" 404 1 "-" "x" xff=[ADDRESS]:80',
        "ADDRESS - - [14/Mar",
        '{"remote_addr": "ADDRESS", "uri": "/a"}',
        '{"visitor_id": "v", "timestamp": "ip:ADDRESS"}',
    ],
)
def test_no_reject_keeps_an_address(text, address):
    reject = Parser().parse(text.replace("ADDRESS", address), "")
    assert reject.original
    assert not any(part in reject.original + reject.detail for part in ("113", "db8"))
