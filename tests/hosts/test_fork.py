import os
import resource
import socket
from contextlib import ExitStack

from nextclick.hosts.fork import fork_writer


def test_the_child_keeps_only_its_file_whatever_the_limit_on_open_files(tmp_path, monkeypatch):
    # What the limit reads as under `ulimit -n unlimited`, which Linux does not let a test set.
    monkeypatch.setattr(os, "sysconf", lambda _: resource.RLIM_INFINITY)
    with ExitStack() as stack:
        before = stack.enter_context(socket.socket())
        file = stack.enter_context((tmp_path / "written").open("wb", buffering=0))
        after = stack.enter_context(socket.socket())
        paths = [f"/dev/fd/{each.fileno()}" for each in (before, file, after)]
        child = fork_writer(lambda: file.write(bytes(map(os.path.exists, paths))), file.fileno())
        assert os.waitpid(child, 0)[1] == 0
    assert list((tmp_path / "written").read_bytes()) == [False, True, False]


def test_a_failed_write_gives_its_cause_and_a_status(tmp_path, capfd):
    child = fork_writer((tmp_path / "absent" / "file").touch)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
    assert "No such file" in capfd.readouterr().err
