"""`make gpu-check`: all that one short run on a card can tell, with the most telling steps first.

Each step of gpu_steps.py runs in a process of its own, so that a fault or a hang costs only that step. Its lines go to
the report as they come. It is stopped at its deadline, and leaves any time that it does not use to the next.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent


class Step(NamedTuple):
    name: str  # of its function
    title: str
    share: float  # of the time
    must_end: bool = False  # or else the check fails


STEPS = [
    Step("small_fits", "Equal bytes: every kind of model", 0.27, must_end=True),
    Step("large_fits", "Equal bytes and times: the benchmark's large fits", 0.27, must_end=True),
    Step("peers", "Times beside the peers", 0.17),
    Step("kernel_shares", "Each kernel's share of the time", 0.05),
    Step("sweep", "Block sizes", 0.08),
    Step("cpu_scaling", "The CPU, from one thread to all", 0.09),
    Step("card_tests", "The tests that take a card", 0.07),
]


def run_until(command, deadline, say):
    """Say each line that the command prints. Returns its status, or None if it was stopped."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True, **options) as process:
        reader = threading.Thread(target=lambda: [say(line.rstrip()) for line in process.stdout])
        reader.start()
        try:
            return process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            return None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            reader.join()


def check(steps, command_of, seconds, report):
    """Returns the exit status."""
    started, used, failed = time.monotonic(), 0.0, []
    report.parent.mkdir(parents=True, exist_ok=True)
    with report.open("w", encoding="utf-8", buffering=1) as file:

        def say(line):
            print(line, file=file)
            print(line, flush=True)

        for step in steps:
            used += step.share / sum(own.share for own in steps)
            say(f"\n## {step.title} (at {time.monotonic() - started:.0f} s)")
            status = run_until(command_of(step), started + used * seconds, say)
            if status != 0:
                say("stopped at its deadline" if status is None else f"FAILED with status {status}")
            if status or (status is None and step.must_end):
                failed.append(step.name)
        say(f"\n{'Failed or unfinished: ' + ', '.join(failed) if failed else 'No step failed'}. The report is {report}")
    return int(bool(failed))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", help=f"of {', '.join(step.name for step in STEPS)}; by default, all")
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the large table")
    parser.add_argument("--seconds", type=float, default=460, help="for all the steps together")
    options = parser.parse_args()
    if unknown := set(options.steps) - {step.name for step in STEPS}:
        parser.error(f"there is no step {min(unknown)!r}")

    from arraytree.devices import list_cards

    cards, problem = list_cards()
    if problem := problem or cards["cuda:0"].problem:
        sys.exit(f"there is no usable GPU: {problem}")

    def command_of(step):
        return [sys.executable, "-u", ROOT / "bench/gpu_steps.py", step.name, str(options.rows)]

    steps = [step for step in STEPS if step.name in options.steps or not options.steps]
    sys.exit(check(steps, command_of, options.seconds, ROOT / "build/gpu-report.txt"))


if __name__ == "__main__":
    main()
