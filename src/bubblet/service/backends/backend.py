"""The seam between the service and whatever keeps and executes its runs: one host, or a pool."""

import json
import time
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from bubblet.client.errors import code_of
from bubblet.model import Report
from bubblet.model.errors import BubbletError, SandboxError
from bubblet.model.submission import Submission
from bubblet.model.text import format_size
from bubblet.service.backends.sandbox_calls import SandboxRequest


def read_stored(encoded: bytes) -> Submission:
    """A submission that was stored, perhaps by another release. Raises a `BubbletError` if it cannot run."""
    try:
        return Submission.from_json(json.loads(encoded))
    except BubbletError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise SandboxError(f"the stored submission cannot be read: {error!r}") from error


@dataclass(frozen=True)
class Ending:
    """How a run ended: `done` with a report in JSON, `failed` with an error and its code, or `cancelled`.

    The report is encoded once, where it is made, and is stored and answered as those bytes.
    """

    status: str
    report: bytes = b""
    code: str = ""
    error: str = ""
    finished_at: float = field(default_factory=time.time)

    @classmethod
    def failure(cls, error: BaseException) -> Self:
        return cls("failed", code=code_of(error), error=str(error) or type(error).__name__)

    def too_large(self, cause: str) -> "Ending":
        """What is stored in place of this ending, if its report cannot be."""
        error = (
            f"the result, of {format_size(len(self.report))}, is too large to keep: {cause}. "
            "Send fewer cases at a time, or lower total_output_bytes"
        )
        return Ending("failed", code="result_too_large", error=error)

    def read_report(self) -> Report:
        return Report.from_json(json.loads(self.report))


@dataclass(frozen=True, kw_only=True)
class Run:
    """An accepted submission. Its id means something only together with its owner, the name of a token."""

    owner: str
    id: str
    language: str
    digest: str  # of the request, to tell a retry from another use of the same idempotency key
    created_at: float
    context: bytes = b""  # what a compatible route needs to answer in its own terms
    started: bool = False
    ending: Ending | None = None

    @property
    def status(self) -> str:
        if self.ending:
            return self.ending.status
        return "running" if self.started else "queued"


class Backend(Protocol):
    """Any method may raise `Refusal`, and does so for a run that its owner does not have."""

    async def add(self, run: Run, submission: Submission, encoded: bytes) -> Run:
        """Accept `run` durably. If its owner already has a run of that id, return that one."""

    async def get(self, owner: str, id: str) -> Run: ...

    async def wait(self, run: Run) -> Run:
        """The run once it has ended. Cancelling the wait leaves the run alone."""

    async def page(self, owner: str, after: int, limit: int) -> list[tuple[int, Run]]:
        """The owner's runs past position `after`, oldest first, with positions; reports may be left out."""

    async def cancel(self, owner: str, id: str) -> Run:
        """End the run as `cancelled`, unless it has ended already."""

    async def delete(self, owner: str, id: str) -> None:
        """Cancel the run and forget it."""

    async def queued(self) -> int:
        """How many runs, of all owners, are waiting for a slot."""

    async def hosts(self) -> list[dict[str, Any]]:
        """`Host.load` of each host that runs submissions."""

    async def describe(self, name: str) -> dict[str, Any]:
        """`Host.describe` of one of those."""

    async def check(self, language: str) -> None:
        """Raise unless some host can run the language."""

    async def places(self) -> list[str]:
        """The hosts that would open a sandbox, least busy first. A sandbox's id starts with its place."""

    async def sandboxes_of(self, owner: str) -> list[str]:
        """The ids of the owner's open sandboxes."""

    async def ask_sandbox(self, request: SandboxRequest) -> bytes:
        """`Sandboxes.serve`, on the host that has it."""

    async def drain(self) -> None:
        """Return once stopping would interrupt no run."""
