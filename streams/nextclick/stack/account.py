"""The user that the servers run as, and the folder that holds them.

PostgreSQL refuses to run as root, and the others should not. Root therefore runs all three as `nobody`, who
cannot enter root's home, from the machine's cache folder.
"""

import os
import pwd
from pathlib import Path
from typing import Any

import platformdirs


def home() -> Path:
    root = os.geteuid() == 0
    folder = (platformdirs.site_cache_path if root else platformdirs.user_cache_path)("nextclick")
    folder.mkdir(parents=True, exist_ok=True)
    if root:
        folder.chmod(0o755)
    return folder


def process_options(folder: Path) -> dict[str, Any]:
    """Arguments for `subprocess` that run a server's program in its folder, away from our terminal."""
    options = {"cwd": folder, "env": {"PATH": os.defpath, "LC_ALL": "C"}, "start_new_session": True}
    if os.geteuid() != 0:
        return options
    nobody = pwd.getpwnam("nobody")
    return {**options, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def make_private(folder: Path) -> None:
    """Makes a new folder and the files in it private to the servers' account."""
    folder.chmod(0o700)
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        for path in [*folder.iterdir(), folder]:
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
