"""Ctrl-C ends the command, but not a program that called it."""

import subprocess
import sys

from arraytree.cli import devices

# A thread that never ends stands for a kernel that is being compiled.
PROGRAM = """
import signal, threading
from arraytree.cli import devices, main

def interrupted():
    threading.Thread(target=threading.Event().wait).start()
    print("still in the buffer", end="")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.raise_signal(signal.SIGINT)

devices.list_cards = interrupted
raise SystemExit(main.main())
"""


def test_the_command_exits_without_waiting_for_other_threads():
    done = subprocess.run([sys.executable, "-c", PROGRAM, "devices"], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout.endswith("still in the buffer")) == (130, True), done.stderr


def test_a_caller_gets_the_status(run, monkeypatch):
    def interrupted():
        raise KeyboardInterrupt

    monkeypatch.setattr(devices, "list_cards", interrupted)
    assert run("devices")[0] == 130
