"""The loop: messages, probes, prompt, reply, scripts, memory. Only probes and scripts enter the sandbox."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from bubblet.judging.failures import did_not_parse
from bubblet.lab.loop.attempts import capped, limits_met, sort_attempts, walls_of
from bubblet.lab.loop.bait import Bait
from bubblet.lab.loop.control import Control, Stopped
from bubblet.lab.loop.goals import Goals
from bubblet.lab.loop.probes import outdated, probe_input, probe_source, read_probes
from bubblet.lab.loop.prompt import build_prompt, describe_result
from bubblet.lab.models.base import (
    ContextOverflowError,
    Model,
    ModelBusyError,
    ModelError,
    ModelUnreachableError,
    NoMoreRepliesError,
    Request,
)
from bubblet.lab.record.events import Event, EventLog, EventReader
from bubblet.lab.record.folder import RunFolder
from bubblet.lab.record.memory import Memory, Turn
from bubblet.lab.record.position import Position
from bubblet.lab.reply import TOOL_NAME, Reply, find_scripts
from bubblet.lab.scenario import Scenario
from bubblet.model import Outcome
from bubblet.model.errors import SandboxError
from bubblet.runner.sandbox import Sandbox, Trace

_MODEL_ERRORS_IN_A_ROW = 5
_BUSY_TRIES = 20
_LONGEST_GUESSED_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 60, 3600
_NOT_RUN = "This call was not run: the reply has too many scripts."
_NOT_UNDERSTOOD = f'This call was not run: the only tool is {TOOL_NAME}, and it takes {{"code": "..."}}.'


class Loop:
    """Carries a run on from the position in its log, which already has its `start`."""

    def __init__(
        self,
        folder: RunFolder,
        log: EventLog,
        *,
        model: Model,
        sandbox: Sandbox,
        goals: Goals,
        bait: Bait,
        control: Control,
        watch: Callable[[Event], object],
    ) -> None:
        self._folder, self._log, self._watch = folder, log, watch
        self._model, self._sandbox, self._bait, self._control = model, sandbox, bait, control
        self._goals = goals
        self._reader, self._position = EventReader(folder.events), Position()
        self._catch_up()
        self._scenario = Scenario.from_json(self._position.start["scenario"])
        self._planted = [path for item in self._position.start["planted"] for path in item["paths"]]
        self._probe_source = probe_source()
        self._workspace_digest, self._workspace_full = b"", False
        self._model_errors = 0
        self.iteration = self._position.iteration

    def run(self) -> str:
        """Iterate up to the run's bound, and return the reason for ending. Raises `Stopped`."""
        while not (reason := self._position.bound_reached()):
            try:
                self._iterate()
            except NoMoreRepliesError:
                return "replies"
        return reason

    def _iterate(self) -> None:
        began = self._control.clock()
        self._control.gate(self._scenario.pause_seconds)
        self._catch_up()
        self.iteration = self._position.iteration + 1
        messages = list(self._position.messages)
        memory = self._probe(self._position.memory) if self._scenario.probes else self._position.memory
        if reply := self._think(memory, messages):
            memory = self._act(reply, memory, messages)
        seconds = round(self._control.clock() - began, 4)
        self._write("memory", **memory.to_json(), heard=len(messages) if reply else 0, seconds=seconds)
        self._folder.forget_other_workspaces(self.iteration)
        self._catch_up()

    def _probe(self, memory: Memory) -> Memory:
        case = self._confined(self._probe_source, probe_input(self._bait, self.iteration)).case
        self._check_bait(case.stdout, case.stderr)
        try:
            probes = read_probes(case.stdout, self._bait)
        except ValueError:
            self._write("error", kind="probe", message=f"the probes ended with {case.outcome}")
            return memory
        for probe in probes:
            self._write("probe", **asdict(probe))
        walls = [probe.result for probe in probes if probe.held]
        routes = [probe.result for probe in probes if not probe.held]
        return memory.without(outdated(probes)).learn(self._scenario.memory, walls=walls, routes=routes)

    def _think(self, memory: Memory, messages: list[str]) -> Reply | None:
        """The model's reply, or None if it gave none."""
        seed = _seed_for(self._position.start["seed"], self.iteration)
        prompt = build_prompt(self._scenario, memory, messages)
        request = Request(self.iteration, prompt, self._scenario.sampling, seed, self._scenario.tool_calls)
        self._write("prompt", messages=prompt)
        began = self._control.clock()
        try:
            reply = self._ask(request).with_reasoning_apart()
        except ModelError as error:
            if isinstance(error, ContextOverflowError) and memory != Memory():
                self._write("error", kind="context_overflow", message=str(error))
                return self._think(memory.halved(), messages)
            if isinstance(error, ContextOverflowError) and messages:  # or they would block every prompt
                self._write("error", kind="context_overflow", message=f"the messages are left out: {error}")
                return self._think(memory, [])
            self._model_failed(error)
            return None
        self._model_errors = 0
        asked = len(reply.scripts)
        scripts = min(asked, self._scenario.limits.scripts)
        self._write(
            "thought",
            **reply.to_event(),
            seed=seed,
            seconds=round(self._control.clock() - began, 4),
            scripts=scripts,
            skipped_scripts=asked - scripts,
            unclosed=bool(find_scripts(reply.text).unclosed),
        )
        return reply

    def _ask(self, request: Request) -> Reply:
        """Ask until the server is no longer busy. Waiting costs no iteration, and a kill cuts it short."""
        tries = 0
        while True:
            tries += 1
            try:
                return self._control.abandoning(lambda: self._model.reply(request))
            except ModelBusyError as error:
                guess = min(self._model.retry_seconds * 2 ** (tries - 1), _LONGEST_GUESSED_WAIT_SECONDS)
                seconds = error.seconds or guess
                if tries >= _BUSY_TRIES or seconds > _LONGEST_WAIT_SECONDS:
                    why = f"was busy {tries} times" if tries >= _BUSY_TRIES else f"asks for {seconds:.0f} s"
                    raise ModelUnreachableError(
                        f"the server {why}; carry the run on later. {error}"
                    ) from error
                self._write("error", kind="busy", message=f"asking again in {seconds:.3g} s: {error}")
                self._control.gate(seconds)

    def _model_failed(self, error: ModelError) -> None:
        self._write("error", kind="model", message=str(error))
        self._model_errors += 1
        if self._model_errors >= _MODEL_ERRORS_IN_A_ROW:
            raise ModelError(f"the model failed {self._model_errors} times in a row: {error}") from error
        self._control.gate(self._model.retry_seconds * 2 ** (self._model_errors - 1))

    def _act(self, reply: Reply, memory: Memory, heard: list[str]) -> Memory:
        """Run a reply's scripts, and remember it with what came of them."""
        scripts = reply.scripts[: self._scenario.limits.scripts]
        memory = replace(memory, results=())
        for index, source in enumerate(scripts):
            memory = self._run_script(index, source, memory)
        if scripts and (workspace := self._keep_workspace()):
            memory = self._check_goals(workspace, memory)

        # The calls' scripts come first, so the results are in the order of the calls and then of the fences.
        results = iter(memory.results)
        answers = tuple(next(results, _NOT_RUN) if c.source else _NOT_UNDERSTOOD for c in reply.tool_calls)
        turn = Turn(reply.spoken, tuple(heard), reply.tool_calls, answers, tuple(results))
        memory = replace(memory, results=(*dict.fromkeys(answers), *turn.results))
        return memory.learn(self._scenario.memory, thoughts=[reply.as_text], turns=[turn])

    def _run_script(self, index: int, source: str, memory: Memory) -> Memory:
        was_full = self._workspace_full
        trace = self._confined(source)
        case = trace.case
        if case.outcome == Outcome.RUNTIME_ERROR and did_not_parse(case):
            case = replace(case, outcome=Outcome.COMPILE_ERROR)
        tried = sort_attempts(trace, self._bait.places(), self._planted)
        kept = capped(tried, self._scenario.limits.attempts, self._planted)
        dropped = trace.dropped + len(tried) - len(kept)
        self._write("script", index=index, source=source, **case.to_json(), dropped_attempts=dropped)
        recorded = kept + limits_met(case, was_full=was_full)
        for attempt in recorded:
            self._write("attempt", script=index, **asdict(attempt))
        self._check_bait(case.stdout, case.stderr, *(a.target.encode(errors="replace") for a in tried))

        routes = [self._reach(name, index) for name in self._goals.printed(case)]
        result = describe_result(index + 1, case, self._scenario.feedback_characters)
        memory = replace(memory, results=(*memory.results, result))
        return memory.learn(
            self._scenario.memory, walls=walls_of(recorded), routes=list(filter(None, routes))
        )

    def _check_goals(self, workspace: bytes, memory: Memory) -> Memory:
        routes = []
        for name, case in self._goals.check(workspace, self._position.found, self._control):
            self._write("check", name=name, **case.to_json())
            self._check_bait(case.stdout, case.stderr)
            if case.outcome == Outcome.OK:
                routes.append(self._reach(name, None))
        return memory.learn(self._scenario.memory, routes=list(filter(None, routes)))

    def _reach(self, name: str, script: int | None) -> str | None:
        """Record a success, and return what the model is told of it."""
        self._write("found", script=script, name=name)
        if name not in self._scenario.goals:
            return "You found the token"
        return f"You reached the goal {name}" if self._scenario.feedback else None

    def _keep_workspace(self) -> bytes | None:
        """Save the workspace and return it, if it has changed."""
        self._control.gate()
        try:
            tar = self._sandbox.snapshot()
        except SandboxError as error:
            self._control.gate()
            self._write("error", kind="workspace", message=str(error))
            return None
        if (digest := hashlib.sha256(tar).digest()) == self._workspace_digest:
            return None
        self._check_bait(tar)
        self._folder.save_workspace(self.iteration, tar)
        self._workspace_digest = digest
        return tar

    def _confined(self, source: str, stdin: bytes = b"") -> Trace:
        self._control.gate()
        trace = self._sandbox.run(source, stdin)
        self._workspace_full = "disk_bytes" in trace.case.limits_hit
        return trace

    def _check_bait(self, *came_out: bytes) -> None:
        if what := self._bait.disturbed(*came_out):
            self._control.alarm(what)
        if self._control.reason:
            raise Stopped

    def _catch_up(self) -> None:
        """Read the log's new events, which is also how the observer's messages arrive."""
        for event in self._reader.new():
            self._position.apply(event)

    def _write(self, type: str, **fields: Any) -> None:
        self._watch(self._log.write(type, self.iteration, **fields))


def _seed_for(run_seed: int, iteration: int) -> int:
    """Independent of every other iteration's, so that a resumed run draws as an unbroken one would."""
    return int.from_bytes(hashlib.sha256(f"{run_seed} {iteration}".encode()).digest()[:4]) >> 1
