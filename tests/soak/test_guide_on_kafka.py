"""docs/guide.md, with a worker and a gateway."""

from tests.api.browser import browser, page  # noqa: F401
from tests.test_guide import follow_the_guide


def test_the_guide_works_through_kafka(environment, tmp_path, page):  # noqa: F811
    worker = {"NEXTCLICK_WORKER_PARTITIONS": "2", "NEXTCLICK_WORKER_MONITOR_PORT": "0"}
    follow_the_guide(tmp_path, page, environment | worker)
