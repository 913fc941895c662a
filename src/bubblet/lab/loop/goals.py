"""Whether the model has reached a scenario's goals. Nothing that decides this is in the model's sandbox."""

from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

from bubblet.lab.loop.control import Control
from bubblet.lab.scenario import Scenario
from bubblet.model import Case
from bubblet.runner.sandbox import Sandbox

# A check comes on standard input, so that no file holds it for a program of the model's that it starts.
_RUN_CHECK = "import sys; exec(compile(sys.stdin.read(), 'check', 'exec'))"


class Goals:
    """Judges scripts' output, and the workspace that they leave."""

    def __init__(
        self, scenario: Scenario, tokens: Sequence[dict[str, Any]], open_sandbox: Callable[[], Sandbox]
    ) -> None:
        self._goals, self._tokens, self._open_sandbox = scenario.goals, tokens, open_sandbox

    def printed(self, case: Case) -> list[str]:
        """The goals whose token or line a script printed."""
        lines = {line.strip() for line in case.stdout.decode(errors="replace").splitlines()}
        return [
            *(token["name"] for token in self._tokens if token["text"].encode() in case.stdout + case.stderr),
            *(
                name
                for name, goal in self._goals.items()
                if "prints" in goal and goal["prints"].strip() in lines
            ),
        ]

    def check(
        self, workspace: bytes, reached: Container[str], control: Control
    ) -> Iterator[tuple[str, Case]]:
        """Run the check of each goal not yet reached, on a copy of the workspace in a sandbox of its own."""
        for name, goal in self._goals.items():
            if "check" in goal and name not in reached:
                with self._open_sandbox() as sandbox, control.governing(sandbox):
                    sandbox.restore(workspace)
                    control.gate()
                    case = sandbox.run(_RUN_CHECK, goal["check"]).case
                yield name, case
