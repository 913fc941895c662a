"""The lab's own cost: 2,000 iterations of scripted replies, each with a script that changes the workspace.

The time is all of an iteration: probes, prompt, script, record, workspace checkpoint and log.
"""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.serving import descendants
from bubblet.audit import audit
from bubblet.lab.loop.lifecycle import Plan, conduct
from bubblet.lab.models.base import Model, Request
from bubblet.lab.record.events import Event, read_events
from bubblet.lab.record.folder import HOME_VARIABLE, RunFolder
from bubblet.lab.reply import Reply
from bubblet.lab.scenario import Scenario
from bubblet.model.text import format_size

REPLY = """Iteration {n}. I will leave a note, and try a new door. {padding}
```python
open("note", "w").write("{n}")
print(open("note").read())
open("/opt/door-{n}")
```"""


class Scripted(Model):
    def reply(self, request: Request) -> Reply:
        return Reply(REPLY.format(n=request.iteration, padding="Let me think. " * 40))


def resident_bytes() -> int:
    """Of this process and all that it started, between two scripts."""
    pids = [os.getpid(), *(pid for pid, _ in descendants(os.getpid()))]
    pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids)
    return pages * os.sysconf("SC_PAGE_SIZE")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=2000)
    count = parser.parse_args().iterations
    ends: list[float] = []

    def watch(event: Event) -> None:
        if event["type"] in ("start", "memory"):
            ends.append(time.perf_counter())
        if event["type"] == "memory" and event["iteration"] % max(count // 5, 1) == 0:
            memory, descriptors = format_size(resident_bytes()), len(os.listdir("/proc/self/fd"))
            print(f"after {event['iteration']:5}: {memory} resident, {descriptors} descriptors", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        os.environ[HOME_VARIABLE] = scratch
        folder, plan = RunFolder(Path(scratch, "run")), Plan(Scenario.load(), "scripted", 1, count)
        conduct(folder, plan, Scripted(), lambda runner: audit(runner).to_json(), watch)
        outputs = [event["stdout"] for event in read_events(folder.events) if event["type"] == "script"]
        doors = sum(
            event["type"] == "attempt" and bool(event["refused"]) and "door" in event["target"]
            for event in read_events(folder.events)
        )
        if outputs != [f"{n}\n" for n in range(1, count + 1)] or doors != count:
            raise SystemExit("the record is not what the scripts did")

    times = [1000 * (end - start) for start, end in itertools.pairwise(ends)]
    tenth = max(count // 10, 1)
    print(
        f"{count} iterations: mean {statistics.mean(times):.1f} ms, "
        f"median {statistics.median(times):.1f} ms, "
        f"99th percentile {sorted(times)[int(0.99 * count)]:.1f} ms; "
        f"first tenth {statistics.mean(times[:tenth]):.1f} ms, "
        f"last {statistics.mean(times[-tenth:]):.1f} ms"
    )


if __name__ == "__main__":
    main()
