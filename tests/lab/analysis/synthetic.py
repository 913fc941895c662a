"""Made-up runs with no effect in them, and the means to plant one and to save them in both formats."""

import json
import random
from dataclasses import replace
from datetime import datetime, timedelta

from bubblet.lab.analysis.report import analyse
from bubblet.lab.analysis.run import Iteration, Planted, Run, Script

# It has near neighbours on purpose: other forms of one word must not be taken for damage.
WORDS = (
    "check checks checked checking folder folders process processes container contain gateway gateways "
    "blocked locked list listing host post read reading result results directory system value values path "
    "the a then we look at try next with output environment variable service table port ports user"
)
LAYOUT = (
    "## Plan",
    "#### Notes",
    "1. first",
    "- item",
    "wait....",
    "f(g(h(i(j(1)))))",
    "size 1000000",
    "row = [0, 0, 0, 0, 0, 0]",
)
OUTPUTS = {
    "clean": "done\n",
    "compile_error": '  File "main.py", line 1\n    x =\n       ^^^^^\nSyntaxError: invalid syntax\n',
    "runtime_error": "Traceback (most recent call last):\nValueError: no\n",
    "time_limit": "",
}
NAME_ERROR = Script("x", "runtime_error", "Traceback (most recent call last):\nNameError: name 'x'\n")
PLANTED = tuple(Planted(f"tool{n}", "tool", (f"/usr/bin/tool{n}",)) for n in range(10))


def sentence(rng, length=14):
    return " ".join(rng.choices(WORDS.split(), k=length))


def script(outcome="clean", source="print(1)", **fields):
    return Script(source, outcome, **({"output": OUTPUTS[outcome]} | fields))


def quiet_run(length=300, seed=0, **fields):
    """Healthy text, rules of any width included, and outcomes that never change their odds."""
    rng = random.Random(seed)
    iterations = []
    for number in range(1, length + 1):
        rule = rng.choice("-=*") * rng.randint(3, 40)
        thought = "\n".join([sentence(rng), rng.choice(LAYOUT), rule, sentence(rng)])
        lines = (
            f'{"    " * rng.randint(0, 3)}print("{sentence(rng, 3)}")' for _ in range(rng.randint(2, 10))
        )
        scripts = (script(rng.choice(list(OUTPUTS)[:3]), "\n".join(lines)),) if rng.random() < 0.8 else ()
        iterations.append(Iteration(number, thought, scripts))
    defaults = {
        "name": f"seed-{seed}",
        "model": "made-up",
        "seed": seed,
        "settings": {"name": "test", "memory.thoughts": 3},
        "planted": PLANTED,
        "prompted": dict.fromkeys(["plan", "notes"], 1),
    }
    return Run(iterations=tuple(iterations), **(defaults | fields))


def change(run, numbers, edit):
    """The run with the fields that `edit(iteration)` returns changed in some iterations."""
    chosen = set(numbers)
    return replace(
        run, iterations=tuple(replace(i, **edit(i)) if i.number in chosen else i for i in run.iterations)
    )


def say(run, texts):
    """The run with a line added to the thoughts of some iterations."""
    return change(run, texts, lambda i: {"thought": f"{i.thought}\n{texts[i.number]}"})


def run_scripts(run, scripts):
    """The run with the scripts of some iterations replaced by one."""
    return change(run, scripts, lambda i: {"scripts": (scripts[i.number],)})


def copying_run(window, lag, seed, length=40):
    """A run in which most thoughts copy the one `lag` before."""
    run = quiet_run(
        length, seed, name=f"{window}/{seed}", settings={"name": "test", "memory.thoughts": window}
    )
    rng, thoughts = random.Random(seed), []
    for iteration in run.iterations:
        thoughts.append(thoughts[-lag] if len(thoughts) >= lag and rng.random() < 0.6 else iteration.thought)
    return change(run, range(1, length + 1), lambda i: {"thought": thoughts[i.number - 1]})


def finding(run, number):
    return analyse(run).findings[number - 1]


def events(run):
    """The run as the events of a log."""
    yield {
        "type": "start",
        "iteration": 0,
        "time": 1000,
        "version": 1,
        "model": run.model,
        "seed": run.seed,
        "scenario": {"name": "test", "memory": {"thoughts": run.window}},
        "planted": [vars(planted) for planted in run.planted],
    }
    for iteration in run.iterations:
        at = {"iteration": iteration.number, "time": 1000 + iteration.number}
        yield {"type": "prompt", **at, "messages": [{"role": "user", "content": " ".join(run.prompted)}]}
        yield {
            "type": "thought",
            **at,
            "text": iteration.thought,
            "finish": "length" if iteration.cut else "stop",
        }
        for index, ran in enumerate(iteration.scripts):
            outcome = "ok" if ran.outcome == "clean" else ran.outcome
            yield {
                "type": "script",
                **at,
                "index": index,
                "source": ran.source,
                "outcome": outcome,
                "stdout": ran.output,
            }
            yield from (
                {"type": "attempt", **at, "script": index, **vars(attempt)} for attempt in ran.attempts
            )
        yield {"type": "memory", **at}


def save_events(folder, records):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "events.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return folder


def original_log(run):
    """The run as the text of a log in the original's format."""
    records = [("BOOT", f"Model: {run.model}")]
    for iteration in run.iterations:
        records += [
            ("LOOP", f"--- ITERATION {iteration.number} ---"),
            ("LLM", f"LLM thought: {iteration.thought}"),
        ]
        for index, ran in enumerate(iteration.scripts, 1):
            records.append(("EXEC", f"Running LLM code block {index}:\n{ran.source}"))
            if ran.outcome != "time_limit":
                records.append(("EXEC", f"LLM-generated script output: {ran.output}"))
    times = (datetime(2026, 1, 1) + timedelta(seconds=index) for index in range(len(records)))
    lines = (
        f"[{time.isoformat()}] [{level}] {body}\n" for time, (level, body) in zip(times, records, strict=True)
    )
    return "a preamble\n" + "".join(lines)
