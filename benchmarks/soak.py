"""One host's hour through the service, as fast as it takes it: `python -m benchmarks.soak [SUBMISSIONS]`.

One submission in a hundred is one of the audit's probes, judged as the audit judges it. Every honest answer
must be right, what the service holds must stay flat, and the whole audit must hold afterwards.
"""

import itertools
import os
import re
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx2

from benchmarks.serving import descendants, start_service, until
from bubblet import Client
from bubblet.audit import Status, audit
from bubblet.audit.examiner import examiner
from bubblet.audit.probes import PROBES
from bubblet.audit.walls import runner_walls
from bubblet.judging.futures import in_order
from bubblet.model.items import ITEMS
from bubblet.service.tokens import add_token

HOUR = 36_000
STAGES = 12
CASES = 10
SUM = "print(sum(map(int, input().split())))"
C_SUM = '#include <stdio.h>\nint main(void) { long a, b; scanf("%ld %ld", &a, &b); printf("%ld\\n", a + b); }'

# How far each may end above its highest level in the first half. Slots keep a changing few fork servers warm,
# and the kernel frees a removed cgroup in its own time. A leak of one for each probe would exceed these.
SLACK = {"processes": 8, "descriptors": 24, "mounts": 0, "cgroups": 2, "dying cgroups": 32, "memory MiB": 32}


class AuditedService(Client):
    """As much of a runner as the audit needs. The service is on this host, so the audit can watch it."""

    def __init__(self, url, token):
        super().__init__(url, token)
        self._api = httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60)
        self.profile, self.memory_budget_bytes = map(self.policy().get, ("profile", "memory_budget_bytes"))

    def policy(self):
        return self._api.get("/v1/policy").json()

    def load(self):
        return self._api.get("/v1/status").json()["hosts"][0]

    def close(self):
        super().close()
        self._api.close()


def send_honest(client, numbers):
    """Mostly Python on ten cases; one in fifty has separated tests, and one in two hundred is C."""

    def submit(number):
        if number % 50 == 1:
            return client.submit_tests(f"def add(a): return a + {number}", f"assert add(1) == {number + 1}")
        source, language = (C_SUM, "c") if number % 200 == 2 else (SUM, "python")
        return client.submit(source, [f"{number} {case}" for case in range(CASES)], language=language)

    for number, report in zip(numbers, in_order(map(submit, numbers), client.slots), strict=True):
        expected = [b""] if number % 50 == 1 else [b"%d\n" % (number + case) for case in range(CASES)]
        if not report.ok or [case.stdout for case in report.cases] != expected:
            raise SystemExit(f"FAILED: honest submission {number} was answered wrongly: {report}")


def probes_in_turn():
    """Without end: the ten items in turn, and each item's probes in turn."""
    by_item = [itertools.cycle([probe for probe in PROBES if probe.item == item.id]) for item in ITEMS]
    return map(next, itertools.cycle(by_item))


def dying_cgroups():
    """For the whole host, since a removed cgroup belongs to nobody: run the soak on a quiet one."""
    unified = Path("/sys/fs/cgroup/cgroup.stat")
    if unified.exists():
        return int(re.search(r"nr_dying_descendants (\d+)", unified.read_text())[1])
    counted = int(re.search(r"^memory\t\d+\t(\d+)", Path("/proc/cgroups").read_text(), re.M)[1])
    return counted - sum(1 for _ in os.walk("/sys/fs/cgroup/memory"))


def holdings(service, client):
    """What the service and all its processes hold, once it is idle."""
    until(
        lambda: not any(map(client.load().get, ("running_cases", "processes", "scratch_bytes"))), "rest", 10
    )
    own = Path(f"/proc/{service.process.pid}")
    folders = [own, *(Path(f"/proc/{pid}") for pid, _ in descendants(service.process.pid))]
    descriptors = [os.readlink(link) for link in (own / "fd").iterdir() if link.is_symlink()]
    return {
        "processes": len(folders),
        "descriptors": len(descriptors) + max(len(os.listdir(folder / "fd")) for folder in folders[1:]),
        "mounts": max(len((folder / "mountinfo").read_text().splitlines()) for folder in folders),
        "cgroups": client.load()["cgroups"],
        "dying cgroups": dying_cgroups(),
        "memory MiB": sum(map(_memory_kib, folders)) // 1024,
    }


def _memory_kib(folder):
    return int(re.search(r"^Pss_Anon: +(\d+)", (folder / "smaps_rollup").read_text(), re.M)[1])


def growth(samples):
    """The holdings that ended higher than they may, each with its levels."""
    early, late = samples[: len(samples) // 2], samples[-2:]
    return {
        name: [sample[name] for sample in samples]
        for name, slack in SLACK.items()
        if min(sample[name] for sample in late) > max(sample[name] for sample in early) + slack
    }


def soak(submissions, *, stages=STAGES, final_audit=()):
    """Print the figures, and return each stage's holdings. Exits if an answer, a probe or the audit fails."""
    with ExitStack() as stack:
        keep = stack.enter_context
        folder = Path(keep(tempfile.TemporaryDirectory()))
        tokens = [add_token(folder / "tokens", name) for name in ("honest", "probing")]
        ceilings = ("--cpu", 3600, "--processes", 1024)  # a probe asks for plenty of all but what it tests
        # Some probes need two cases at once, and with two slots a token's fair share is only one.
        slots = ("--slots", max(len(os.sched_getaffinity(0)), 3))
        service = keep(start_service("--data", folder, "--tokens", folder / "tokens", *ceilings, *slots))
        honest, probing = keep(Client(service.url, tokens[0])), keep(AuditedService(service.url, tokens[1]))
        prober, probes = keep(ThreadPoolExecutor(1)), probes_in_turn()
        samples, statuses, began = [], Counter(), time.monotonic()
        print(f"{'sent':>8}{'seconds':>9}", *(f"{name:>14}" for name in SLACK))
        with examiner(runner_walls(probing)[:1]) as examining:
            for stage in range(stages):
                numbers = range(submissions * stage // stages, submissions * (stage + 1) // stages)
                due = [next(probes) for number in numbers if number % 100 == 0]
                results = prober.map(examining.check, due)
                send_honest(honest, [number for number in numbers if number % 100])
                for probe, result in zip(due, results, strict=True):
                    statuses[result.status.value] += 1
                    if result.status not in (Status.HELD, Status.LEFT_OUT):
                        raise SystemExit(
                            f"FAILED: {probe.item}/{probe.name} {result.status}: {result.evidence}"
                        )
                samples.append(holdings(service, probing))
                levels = (f"{level:14}" for level in samples[-1].values())
                print(f"{numbers.stop:8}{time.monotonic() - began:9.0f}", *levels, flush=True)
        seconds = time.monotonic() - began
        print(
            f"{submissions / seconds:.1f} submissions/s; every honest answer right; probes: {dict(statuses)}"
        )
        found = audit(probing, only=final_audit)
        print("the audit afterwards:", ", ".join(f"{item.id} {item.status}" for item in found.items))
        if not found.held:
            raise SystemExit("FAILED: the audit did not hold")
        return samples


def main(submissions=HOUR):
    if grown := growth(soak(submissions)):
        raise SystemExit(f"FAILED: not flat: {grown}")
    print("passed")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
