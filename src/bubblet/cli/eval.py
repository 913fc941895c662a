"""`bubblet eval`."""

import re
from typing import Any

import click

from bubblet.cli.options import print_json
from bubblet.cli.scoring import OpenBackend, progress_bar, scoring_options
from bubblet.model.tests import TEST_MODES, Mode
from bubblet.model.text import printable
from bubblet.scoring.evaluation import evaluate
from bubblet.scoring.summary import Evaluation


def _sizes(text: str) -> list[int]:
    words = re.findall(r"[^,;\s]+", text)
    if not words or not all(re.fullmatch(r"0*[1-9][0-9]{0,8}", word) for word in words):
        raise click.BadParameter(f"{text!r} is not a list of whole numbers above zero, such as 1,10,100")
    return list(map(int, words))


@click.command("eval")
@click.argument("problems")
@click.argument("samples", required=False)
@click.option("--out", metavar="FILE", help="Write a row for each sample. A run that was cut short resumes.")
@click.option("--overwrite", is_flag=True, help="Discard the rows already in --out.")
@click.option(
    "--tests",
    "mode",
    type=click.Choice(TEST_MODES, case_sensitive=False),
    default="auto",
    help="Run Python tests in their own sandbox, in the solution's process, or both (auto, the default).",
)
@click.option("--language", metavar="NAME", help="The language of samples that do not name their own.")
@click.option(
    "--checker", metavar="PATH", help="A program that judges output, where several answers are right."
)
@click.option("-k", "sizes", type=_sizes, metavar="K,...", help="Report pass@k. Default: 1,10,100.")
@scoring_options
def command(
    problems: str,
    samples: str | None,
    out: str | None,
    overwrite: bool,
    mode: Mode,
    language: str | None,
    checker: str | None,
    sizes: list[int] | None,
    comparison: dict[str, Any],
    open_backend: OpenBackend,
    limits: dict[str, Any],
    as_json: bool,
) -> None:
    """Score a model's samples on a benchmark.

    PROBLEMS is HumanEval, MBPP, HumanEval+, MBPP+, BigCodeBench, LeetCodeDataset, LiveCodeBench,
    CodeContests, MultiPL-E, APPS or TACO, as published. Both files are JSON, JSON Lines or Parquet. A sample
    has a task_id, and a completion that continues the prompt, a whole solution, or a chat reply. Without
    SAMPLES, the reference solutions are run.
    The CPU limit is 10 seconds, unless the data set or --cpu sets another.
    """
    with open_backend() as runner, progress_bar("samples") as progress:
        result = evaluate(
            problems,
            samples,
            runner=runner,
            out=out,
            overwrite=overwrite,
            mode=mode,
            k=sizes or (1, 10, 100),
            limits=limits,
            comparison=comparison or None,
            checker=checker,
            language=language,
            progress=progress,
        )
    if result.resumed:
        click.echo(f"Kept {result.resumed} results from an earlier run.", err=True)
    if result.tasks < result.tasks_in_data_set:
        missing = result.tasks_in_data_set - result.tasks
        click.echo(
            f"{missing} of {result.tasks_in_data_set} tasks have no sample and are not counted.", err=True
        )
    for size in sorted(set(sizes or ()) - result.pass_at_k.keys()):
        click.echo(f"pass@{size} is left out: it needs at least {size} samples of every task.", err=True)
    if as_json:
        print_json(result.to_json())
    else:
        _print_summary(result)
    for warning in result.warnings:
        click.secho(printable(warning), err=True, fg="yellow")


def _print_summary(result: Evaluation) -> None:
    click.echo(
        f"{result.passed} of {result.samples} samples passed, on {result.tasks} tasks of {result.data_set}"
    )
    for verdict, count in result.verdicts.items():
        click.echo(f"  {verdict.replace('_', ' '):13} {count:8}")
    for size, estimate in result.pass_at_k.items():
        base = result.base_pass_at_k
        beside = f"   ({base[size]:.2%} on the base tests alone)" if base else ""
        click.echo(click.style(f"{f'pass@{size}':15} {estimate:8.2%}", bold=True) + beside)
    if inline := result.tests.get("inline"):
        click.echo(
            f"{inline} of {result.samples} samples shared a process with their tests, where a cheat can pass."
        )
