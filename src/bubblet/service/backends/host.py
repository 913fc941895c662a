"""A host that runs submissions for others: behind the embedded service, or as a pool's worker."""

import asyncio
import json
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bubblet.judging.comparison import judge
from bubblet.judging.testing import submit_tests
from bubblet.model import Report
from bubblet.model.comparison import Comparison
from bubblet.model.errors import BubbletError, HostError, InputError, LanguageError
from bubblet.model.submission import Submission
from bubblet.service.backends.backend import Ending
from bubblet.service.backends.sandboxes import Sandboxes
from bubblet.service.logs import log

if TYPE_CHECKING:
    from bubblet.runner import Runner


class Host:
    """A runner, its latest audit and its load. `audit` audits a runner and returns the audit's JSON."""

    def __init__(
        self, runner: "Runner", audit: Callable[["Runner"], dict[str, Any]], name: str | None = None
    ) -> None:
        self.runner = runner
        self.name = name or socket.gethostname()
        self.languages = runner.languages()
        self.dialects = runner._dialects()
        self.sandboxes = Sandboxes(runner, self.name)
        self._run_audit = audit
        self._audit: dict[str, Any] = {}
        self._executing: dict[Future[Report], tuple[str, str]] = {}  # owner and id, oldest first
        self._runs: Counter[str] = Counter()
        self._cases: Counter[str] = Counter()

    @property
    def usable(self) -> list[str]:
        """The names of the languages and dialects that it can run."""
        return [*(name for name, why in self.languages.items() if why is None), *self.dialects]

    def audit(self) -> None:
        """Audit this host now. Raises `HostError` unless every item held."""
        log("auditing", host=self.name)
        self._audit = self._run_audit(self.runner) | {"audited_at": time.time()}
        log("audit", host=self.name, held=self._audit["held"], profile=self.runner.profile)
        if not self._audit["held"]:
            items = [f"{i['id']} ({i['status']})" for i in self._audit["items"] if i["status"] != "held"]
            raise HostError(
                f"this host failed its audit, so it takes no submissions: {', '.join(items)}. "
                "Run `bubblet audit` for the details."
            )

    def require_hidden(self, paths: Iterable[Path]) -> None:
        """Raise `InputError` if one of the operator's files is in a folder that submissions can see."""
        mounts = chain.from_iterable(self.runner.policy()["mounts"].values())
        shown = [Path(mount["path"]).resolve() for mount in mounts if mount["access"] == "read"]
        for path in map(Path.resolve, paths):
            if folder := next((folder for folder in shown if path.is_relative_to(folder)), None):
                raise InputError(f"submissions can see {folder}, so {path} must be kept somewhere else")

    async def execute(self, submission: Submission, owner: str, id: str) -> Ending:
        """Run a submission to its end. Cancelling this kills it."""
        began = time.monotonic()
        try:
            self._executing[future := self._start(submission, owner)] = owner, id
            try:
                report = await asyncio.wrap_future(future)
                ending = await asyncio.to_thread(_conclude, submission, report)
            finally:
                del self._executing[future]
            self._cases.update(case.outcome.value for case in report.cases)
        except Exception as error:  # whatever went wrong, the run must end, and without a verdict
            log("fault", id=id, error=repr(error), traceback=not isinstance(error, BubbletError))
            ending = Ending.failure(error)
        self._runs[ending.status] += 1
        seconds = round(time.monotonic() - began, 4)
        log("run", id=id, owner=owner, language=submission.language, status=ending.status, seconds=seconds)
        return ending

    def _start(self, submission: Submission, owner: str) -> Future[Report]:
        if tests := submission.tests:
            return submit_tests(
                self.runner,
                submission.source.decode(errors="surrogateescape"),
                tests.source,
                setup=tests.setup,
                entry_points=tests.entry_points,
                mode=tests.mode,
                limits=submission.limits,
                group=owner,
            )
        return self.runner._queue(self.runner._batch(submission).work, owner)

    def started(self) -> set[tuple[str, str]]:
        """The owner and id of each run that has had a slot. One owner's runs get theirs in order."""
        ending = {future for future in self._executing if future.done()}
        slots_had, started = Counter(self.runner._started()), set()
        for future, (owner, id) in self._executing.items():
            if future in ending or slots_had[owner] > 0:
                slots_had[owner] -= future not in ending
                started.add((owner, id))
        return started

    async def load(self) -> dict[str, Any]:
        """What this host offers and is doing. Processes, cgroups and scratch are read from the kernel."""
        boxes = self.sandboxes.opened()
        usage = await asyncio.to_thread(lambda: [self.runner.census(), *(box._census() for box in boxes)])
        return {
            "name": self.name,
            "profile": self.runner.profile,
            "slots": self.runner.slots,
            "languages": self.languages,
            "dialects": self.dialects,
            "extensions": self.runner.extensions(),
            "audit_held": self._audit["held"],
            "audited_at": self._audit["audited_at"],
            "running": len(self.started()),
            "running_cases": usage[0].running_cases,
            "sandboxes": len(self.sandboxes),
            "processes": sum(each.processes for each in usage),
            "cgroups": sum(each.cgroups for each in usage),
            "scratch_bytes": sum(each.scratch_bytes for each in usage),
            "runs": dict(self._runs),
            "cases": dict(self._cases),
        }

    def describe(self) -> dict[str, Any]:
        """The latest audit and the policy, in full."""
        return {"audit": self._audit, "policy": self.runner.policy()}


def require_language(language: str, languages: Mapping[str, str | None], where: str) -> None:
    """Raise `LanguageError` unless `languages`, as `Runner.languages` gives them, has this one usable."""
    if language not in languages or languages[language]:
        why = languages.get(language.partition(":")[0]) or "the name is unknown"
        usable = ", ".join(name for name, reason in languages.items() if reason is None)
        raise LanguageError(f"{where} the language {language[:40]!r}: {why}. Available: {usable}")


def merge_languages(hosts: Iterable[Mapping[str, Any]]) -> dict[str, str | None]:
    """Each language with None if any of the hosts can run it, or else one host's reason."""
    merged: dict[str, str | None] = {}
    for host in hosts:
        for name, reason in host["languages"].items():
            merged[name] = merged.get(name, reason) and reason
    return merged


def _conclude(submission: Submission, report: Report) -> Ending:
    if submission.expected is not None:
        report = judge(report, submission.expected, submission.comparison or Comparison())
    return Ending("done", json.dumps(report.to_json()).encode())
