"""Stacks that are ready for nextclick: started, and with the topics made."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from shutil import which

from nextclick.errors import NextclickError
from nextclick.settings import load_settings
from nextclick.stack.stack import Stack, temporary_stack

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def up(name: str) -> Stack:
    """Starts the named stack, or whichever of its servers are down, and leaves it running."""
    if stack := Stack.find(name):
        _start(stack)
        return stack
    stack = Stack.create(name)
    try:
        _start(stack)
    except BaseException:
        stack.remove()
        raise
    return stack


@contextmanager
def fresh_stack() -> Iterator[Stack]:
    with temporary_stack() as stack:
        _start(stack)
        yield stack


def run(command: Sequence[str]) -> int:
    """Returns the command's status as a shell would give it."""
    if not which(command[0]):
        raise NextclickError(f"Cannot run {command[0]}: there is no such program. Check the name and PATH.")
    exit_on_signals()
    with fresh_stack() as stack:
        try:
            child = subprocess.Popen(command, env={**os.environ, **stack.variables})
        except OSError as error:
            raise NextclickError(f"Cannot run {command[0]}: {error.strerror}. Check the file.") from None

        def forward(number: int, _frame: object) -> None:
            # The terminal sends Ctrl-C to the command itself, and a second one would cut its shutdown short.
            if number != signal.SIGINT or not _in_foreground():
                child.send_signal(number)

        for number in SIGNALS:
            signal.signal(number, forward)
        status = child.wait()
    return status if status >= 0 else 128 - status


def exit_on_signals() -> None:
    """Turns the signals that end a program into an exception, so that a half-started stack is removed."""
    for number in SIGNALS:
        signal.signal(number, lambda number, _frame: sys.exit(128 + number))


def _start(stack: Stack) -> None:
    from nextclick.kafka.topics import ensure_topics

    settings = load_settings(environ={**os.environ, **stack.variables})
    stack.start()
    ensure_topics(settings)


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
