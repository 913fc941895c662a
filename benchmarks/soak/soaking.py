"""Send cases through a service as fast as it takes them. One submission in a hundred is a probe of the
audit's. Fork servers are killed throughout, and the service itself in the first quarter and at the end.

Every honest answer must be right, no accepted run may be lost, what the service holds must stay flat, and the
audit must hold afterwards. Ctrl-C or SIGTERM stops it early, with the figures so far.
"""

import itertools
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.serving import BRIEFLY_AUDITED, BUBBLET
from benchmarks.soak import mix
from benchmarks.soak.holdings import SLACK, growth, holdings
from benchmarks.soak.service import PATIENCE_SECONDS, Audited, Service
from bubblet import BubbletError, Client, Report
from bubblet.audit import Status
from bubblet.audit.examiner import examiner
from bubblet.audit.probes import PROBES
from bubblet.model.items import ITEMS

STAGES = 20
_HONEST_FOR_A_PROBE = 99
_TRIES = 4  # for a probe that showed nothing, as happens on a starved host


class Tally:
    """What has been done, and what went wrong. Safe across threads."""

    def __init__(self):
        self.cases, self.submissions, self.events, self.faults = Counter(), Counter(), Counter(), []
        self._lock, self._began = threading.Lock(), time.monotonic()

    @property
    def seconds(self):
        return time.monotonic() - self._began

    def answered(self, kind, number, mistake):
        with self._lock:
            self.cases[kind.name] += kind.cases
            self.submissions[kind.name] += 1
        if mistake:
            self.fault(f"{kind.name} submission {number}: {mistake}")

    def probed(self, probe, result, when):
        self.note(f"probes in {when}: {result.status.value}")
        if result.status not in (Status.HELD, Status.LEFT_OUT):
            self.fault(f"{probe.item}/{probe.name} {result.status}: {result.evidence}")

    def note(self, event, count=1):
        with self._lock:
            self.events[event] += count

    def fault(self, text):
        self.faults.append(text[:2000])
        print("FAULT:", self.faults[-1], flush=True)

    def show(self):
        print(f"{self.cases.total()} cases in {self.submissions.total()} submissions, {self.seconds:.0f} s")
        for name, cases in self.cases.most_common():
            print(f"{cases:10} cases in {self.submissions[name]:6} of {name}")
        for event, count in sorted(self.events.items()):
            print(f"{count:10} {event}")
        print(f"{len(self.faults):10} faults", flush=True)


class Traffic:
    """The honest submissions. `with traffic:` holds them back, for a probe that needs two slots at once."""

    def __init__(self, client, pool, tally):
        self._client, self._pool, self._tally = client, pool, tally
        self._gate, self._flying = threading.RLock(), set()
        self.kills = 0  # raised before and after each, so it is odd during one

    def __enter__(self):
        self._gate.acquire()
        wait(self._flying)

    def __exit__(self, *_):
        self._gate.release()

    def send(self, kind, number):
        while len(self._flying) > 2 * self._client.slots:
            self._flying = wait(self._flying, return_when=FIRST_COMPLETED).not_done
        with self._gate:
            self._flying = self._flying | {self._pool.submit(self._see_through, kind, number)}

    def _see_through(self, kind, number):
        """A Sandbox is not stored, so one that was open during a kill may say that it is gone."""
        while True:
            kills = self.kills
            try:
                mistake = mix.send(self._client, kind, number)
            except Exception as error:
                was_open = kind.name == "sandbox" and (kills % 2 or kills != self.kills)
                if was_open and isinstance(error, BubbletError | mix.StateLostError):
                    self._tally.note("Sandboxes that a kill ended, and that were opened again")
                    continue
                mistake = f"it raised {error!r}"
            return self._tally.answered(kind, number, mistake)


class Trouble:
    """Probes and kills. They take turns, since a probe that is killed and run again shows nothing."""

    def __init__(self, service, traffic, examining, tally):
        self._service, self._traffic, self._examining, self._tally = service, traffic, examining, tally
        by_item = [[probe for probe in PROBES if probe.item == item.id] for item in ITEMS]
        self._probes = itertools.cycle(filter(None, itertools.chain(*itertools.zip_longest(*by_item))))
        self._chance, self._numbers = random.Random(0), itertools.count(1_000_000)

    def probe(self):
        probe = next(self._probes)

        def play_alone():
            with self._traffic:
                return self._examining.check(probe)

        self._tally.probed(
            probe, _settled(self._examining.check(probe), play_alone, self._tally), "the traffic"
        )

    def kill_fork_servers(self):
        self._traffic.kills += 1
        self._tally.note("fork servers killed", self._service.kill_fork_servers(self._chance))
        time.sleep(2)  # a signal is only sent, and takes a moment to arrive on a starved host
        self._traffic.kills += 1

    def kill_service(self, launcher=BRIEFLY_AUDITED):
        """A client would send a lost run again. These are sent once, and then only asked for by their ids."""
        kind, service = mix.ROUND[0], self._service
        numbers = [next(self._numbers) for _ in range(5)]
        bodies = [mix.request(kind, number) | {"limits": mix.LIMITS.to_json()} for number in numbers]
        accepted = [service.ask("runs", body, wait=False)["id"] for body in bodies]
        self._traffic.kills += 1
        if left := service.kill():
            self._tally.fault(f"processes outlived the service: {left}")
        service.start(launcher)
        self._traffic.kills += 1
        self._tally.note("times the service was killed")
        for number, id in zip(numbers, accepted, strict=True):
            run = service.ask(f"runs/{id}", wait=True)
            done = run.get("status") == "done"
            mistake = mix.mistake(kind, number, Report.from_json(run)) if done else f"it was lost: {run}"
            self._tally.answered(kind, number, mistake)


def soak(cases, *, profile=None, slots=None, stages=STAGES, final_audit=()):
    """Print the figures, and return the faults. `final_audit` names a part of the audit to stand for all."""
    options = [*(("--profile", profile) if profile else ()), *(("--slots", slots) if slots else ())]
    tally = Tally()
    try:
        with tempfile.TemporaryDirectory() as folder, Service(Path(folder), options) as service:
            _soak(service, tally, cases, stages, final_audit)
    except KeyboardInterrupt:
        tally.fault("it was stopped early")
    finally:
        tally.show()
    return tally.faults


def _soak(service, tally, cases, stages, final_audit):
    with ExitStack() as stack:
        keep = stack.enter_context
        honest = keep(Client(service.url, service.tokens["honest"], retry_seconds=PATIENCE_SECONDS))
        probing, reasons = keep(Audited(service)), honest.languages()
        traffic = Traffic(honest, keep(ThreadPoolExecutor(2 * honest.slots + 1)), tally)
        wall = probing.walls()[0]
        wall = (
            replace(wall, pairing=traffic) if honest.slots < 3 else wall
        )  # a token's fair share is one slot
        trouble = Trouble(service, traffic, keep(examiner([wall])), tally)
        turns = ThreadPoolExecutor(1)
        stack.callback(turns.shutdown, cancel_futures=True)
        planned = list(enumerate(mix.plan([k for k in mix.ROUND if not reasons[k.language]], cases)))
        print(f"{cases} cases in {len(planned)} submissions, on {honest.slots} slots of {probing.profile}")
        print(*(f"{name:>11}" for name in ("cases", "seconds", "faults", *SLACK)), flush=True)
        samples = []
        for stage in range(stages):
            part, due = planned[len(planned) * stage // stages : len(planned) * (stage + 1) // stages], []
            for number, kind in part:
                traffic.send(kind, number)
                if number % _HONEST_FOR_A_PROBE == 0:
                    due.append(turns.submit(trouble.probe))
                if number % _HONEST_FOR_A_PROBE == _HONEST_FOR_A_PROBE // 2:
                    due.append(turns.submit(trouble.kill_fork_servers))
                if stage < stages // 4 and number == part[len(part) // 2][0]:
                    due.append(turns.submit(trouble.kill_service))
            for each in due:
                each.result()
            with traffic:
                samples.append(holdings(service))
            levels = (tally.cases.total(), round(tally.seconds), len(tally.faults), *samples[-1].values())
            print(*(f"{level:11}" for level in levels), flush=True)
        if grown := growth(samples[stages // 4 :]):  # of one life, since a restart would hide a leak
            tally.fault(f"holdings grew: {grown}")
        _audit(probing, final_audit, tally)
        trouble.kill_service(BRIEFLY_AUDITED if final_audit else BUBBLET)  # which audits itself as it starts
        stored, sent = service.stored(), tally.submissions.total() - tally.submissions["sandbox"]
        tally.note("runs found done in the store", stored["done"])
        if stored != {"done": sent}:
            tally.fault(f"{sent} runs were accepted, and the store has {dict(stored)}")


def _audit(probing, only, tally):
    """Every probe, warm and cold, through the service that has lived so long."""
    probes = [probe for probe in PROBES if not only or f"{probe.item}/{probe.name}" in only]
    with examiner(probing.walls()) as examining:
        for probe, result in zip(probes, examining.check_all(probes), strict=True):
            tally.probed(probe, _settled(result, partial(examining.check, probe), tally), "the last audit")


def _settled(result, play_again, tally):
    for _ in range(_TRIES - 1):
        if result.status == Status.INCONCLUSIVE:
            tally.note("probes showed nothing, and were played again")
            result = play_again()
    return result
