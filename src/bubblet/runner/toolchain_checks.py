"""Telling a program that fails from a toolchain under which every program would."""

from bubblet.languages.catalog import Catalog
from bubblet.languages.programs import COMPILE_LIMITS, case_job, prepare
from bubblet.languages.toolchains import Toolchain
from bubblet.model import Case, Limits, Outcome
from bubblet.model.errors import CapacityError, LanguageError
from bubblet.model.text import printable
from bubblet.runner.caching import Caches
from bubblet.runner.scheduler import Work
from bubblet.runner.slots import Slot
from bubblet.runner.steps import build, run_job

SELF_TEST_INPUT = b"20 22\n"


class ToolchainChecks:
    """Until a program in some language has run well, a failure counts only if the self-test passes."""

    def __init__(self, catalog: Catalog, caches: Caches, memory_budget_bytes: int) -> None:
        self._catalog, self._caches, self._memory_budget_bytes = catalog, caches, memory_budget_bytes
        self._trusted = {"python"}  # the engine has run its trial program

    def check(self, slot: Slot, work: Work, toolchain: Toolchain, case: Case) -> None:
        """Take note of how a case or a failed compile ended. Raises LanguageError if that is no verdict."""
        name = toolchain.language.name
        if name in self._trusted or case.outcome == Outcome.SKIPPED:
            return
        if case.outcome != Outcome.OK and self._catalog.can_test_itself(name):
            try:
                case = self._self_test(slot, work, toolchain)
            except CapacityError:  # the test may need more room than the submission did
                return
            if case.outcome == Outcome.SKIPPED:
                return
            cramped = case.limits_hit and self._memory_budget_bytes < COMPILE_LIMITS.memory_bytes
            if not (case.outcome == Outcome.OK or cramped):
                programs = " or ".join(toolchain.programs.values())
                raise LanguageError(
                    f"{name} fails its self-test, so it gives no verdicts. In place of {programs}, put "
                    "another on PATH, or declare the folders and environment that it needs. "
                    f"The test ended with {printable(ending_of(case), keep='')}"
                )
        self._trusted.add(name)

    def _self_test(self, slot: Slot, work: Work, toolchain: Toolchain) -> Case:
        program = prepare(toolchain, toolchain.language.self_test)
        if toolchain.language.compile:
            program = build(slot, work, self._caches.in_use(toolchain), program, self._memory_budget_bytes)
        if program.compile and program.compile.outcome != Outcome.OK:
            return program.compile
        limits = Limits(memory_bytes=min(Limits.memory_bytes, self._memory_budget_bytes))
        job = case_job(self._caches.for_cases(toolchain), program, limits)
        return run_job(slot, work, job, SELF_TEST_INPUT)[0]


def ending_of(case: Case) -> str:
    """A self-test's outcome, and the start of what it said."""
    return f"{case.outcome}: {(case.stderr or case.stdout)[:300].decode(errors='replace').strip()}"
