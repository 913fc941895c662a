"""The audit's steadiness, or with `--table` what it finds in three sandboxes."""

import argparse
import glob
import json
import os
import shlex
import statistics
import subprocess
import sys
import sysconfig
import time

from benchmarks.peers import bubblewrap_command
from bubblet.audit.decoys import secret_places
from bubblet.engine.host.hierarchy import own_cgroups

BUBBLEWRAP = shlex.join(bubblewrap_command("{}", "/usr/bin/python3", "/w"))
COLUMNS = {
    "`python3 {}`": ["--against", "python3 {}"],
    "bubblewrap": ["--against", BUBBLEWRAP, "--disk", "16M"],
    "bubblet": [],
}


def audit(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "bubblet", "audit", "--json", *arguments], capture_output=True
    )
    if not done.stdout:
        sys.exit(done.stderr.decode())
    return json.loads(done.stdout)


def traces():
    """Whatever any audit or runner has on the host, so this needs a host on which no other is running."""
    places = [*secret_places(), "/dev/shm", sysconfig.get_path("purelib"), *own_cgroups().values()]
    found = {
        path
        for place in places
        for name in ("bubblet-*", ".bubblet-*")
        for path in glob.glob(f"{place}/{name}")
    }
    for path in glob.glob("/proc/[0-9]*/limits"):
        try:
            with open(path) as limits:
                if any(line.startswith("Max resident") and line.split()[3].isdigit() for line in limits):
                    found.add(os.path.dirname(path))  # a probe's tag
        except OSError:
            continue
    with open("/proc/sysvipc/shm") as segments:
        return found | {"segment " + line.split()[0] for line in segments}


def steadiness(runs):
    before, seconds, held, cpu = traces(), [], 0, os.times()
    for _ in range(runs):
        began = time.monotonic()
        document = audit()
        seconds.append(time.monotonic() - began)
        held += document["held"]
        for item in document["items"]:
            for probe in item["probes"]:
                if probe["status"] not in ("held", "left_out"):
                    print(f"{item['id']}/{probe['name']}: {probe['status']}: {probe['evidence']}")
    cpu_seconds = (sum(os.times()[2:4]) - sum(cpu[2:4])) / runs
    time.sleep(3)  # the controls' orphans are dead, but some hosts' init takes a second to reap them
    left = sorted(traces() - before)
    print(f"{held} of {runs} audits held 10 of 10; left behind: {', '.join(left) or 'nothing'}")
    median, slowest = statistics.median(seconds), max(seconds)
    print(f"median {median:.1f} s, slowest {slowest:.1f} s, CPU {cpu_seconds:.1f} s each")
    return held == runs and not left


def table():
    def cell(item):
        tried = [probe for probe in item["probes"] if probe["status"] != "left_out"]
        through = [probe["name"] for probe in tried if probe["status"] == "breached"]
        if not through:
            return item["status"]
        return (
            f"**breached**: {', '.join(through) if len(through) <= 4 else f'{len(through)} of {len(tried)}'}"
        )

    columns = [audit(*arguments)["items"] for arguments in COLUMNS.values()]
    print("| item |", " | ".join(COLUMNS), "|\n|---|---|---|---|")
    for row in zip(*columns, strict=True):
        print(f"| `{row[0]['id']}` |", " | ".join(map(cell, row)), "|")
    print("| held |", " | ".join(f"{sum(i['status'] == 'held' for i in c)} of 10" for c in columns), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--table", action="store_true")
    options = parser.parse_args()
    if options.table:
        table()
    elif not steadiness(options.runs):
        sys.exit(1)


if __name__ == "__main__":
    main()
