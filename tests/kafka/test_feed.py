from pathlib import Path

from nextclick import NextclickError
from nextclick.catalog.feeds.status import feed_status
from nextclick.kafka.config_reader import read_control
from tests.catalog.feeds.samples import published, shop


def test_send_publishes_only_what_changed(make_site, run, environment, monkeypatch):
    site = make_site()
    for name, value in (environment | {"NEXTCLICK_ENGINE_MAX_ITEMS": "1000"}).items():
        monkeypatch.setenv(name, value)

    def send(options, status=0):
        before = len(site.messages(site.topics.catalog))
        assert run(f"send --catalog {options}")[0] == status
        return [
            (each.key().decode(), bool(each.value())) for each in site.messages(site.topics.catalog)[before:]
        ]

    def problem():
        return feed_status(read_control(site.settings, site.cluster).documents).problem

    with published(shop("a", range(100))) as feed:
        assert len(send(feed.url)) == 100
        Path("extra").write_text(shop("b", [0]))
        assert send("extra --partial") == [("b0", True)]
        feed.body = shop("a", range(99), p7="5")
        assert send(feed.url) == [("a99", False), ("a7", True)]
        feed.body = shop("a", range(900))
        assert (send(feed.url, status=1), "engine.max_items" in problem()) == ([], True)
        feed.body = shop("a", [0])
        assert (send(feed.url, status=1), "would withdraw 98 of 99" in problem()) == ([], True)
        assert (len(send(f"{feed.url} --force")), problem()) == (98, None)

        def fail(*_):
            raise NextclickError("Kafka went away")

        feed.body = shop("a", [0, 1])
        monkeypatch.setattr("nextclick.kafka.feed.publish_all", fail)
        send(feed.url, status=1)
        assert feed_status(read_control(site.settings, site.cluster).documents).loaded.digest == ""
