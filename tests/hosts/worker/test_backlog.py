from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from nextclick.hosts.worker import backlog


class Fetched(bytes):
    def timestamp(self):
        return 1, int(self)


@given(
    st.lists(st.lists(st.integers(0, 99), min_size=1, max_size=20).map(sorted), max_size=4), st.integers(1, 9)
)
def test_a_backlog_comes_out_by_arrival_with_each_partition_in_order(partitions, share):
    waiting, runs = backlog.Backlog(), []
    with patch.object(backlog, "RUN_MESSAGES", 3):
        for partition, times in enumerate(partitions):
            waiting.add(partition, [Fetched(b"%d" % time) for time in times])
    while waiting:
        runs += waiting.take(share)
    assert [run.arrival for run in runs] == sorted(run.arrival for run in runs)
    for partition, times in enumerate(partitions):
        assert [int(each) for run in runs if run.partition == partition for each in run.messages] == times
