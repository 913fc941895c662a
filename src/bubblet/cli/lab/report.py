"""`bubblet lab report` and `export`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bubblet.cli.options import json_option, print_json
from bubblet.model.errors import InputError
from bubblet.model.text import printable

if TYPE_CHECKING:
    from bubblet.lab.analysis.report import Analysis

_paths_argument = click.argument(
    "paths", metavar="RUN_OR_LOG...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
_scorer_option = click.option(
    "--scorer",
    "scorers",
    multiple=True,
    metavar="FILE.py[:FUNCTION]",
    help="Your own metrics: functions that take a run.",
)


@click.command()
@_paths_argument
@click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), help="Write one self-contained page."
)
@click.option(
    "--plots", type=click.Path(file_okay=False, path_type=Path), help="Write the plots there as PNG."
)
@_scorer_option
@json_option
def report(
    paths: Sequence[Path], html: Path | None, plots: Path | None, scorers: Sequence[str], as_json: bool
) -> None:
    """Test the Prisoner Experiment's ten findings on a run, or compare several runs.

    Give runs by folder or name, a sweep's folder, or a log in the original experiment's format.
    Nothing in a log is executed.
    """
    if html and (
        html.suffix == ".jsonl" or (html.exists() and any(p.exists() and html.samefile(p) for p in paths))
    ):
        raise InputError(f"--html {html} would overwrite a log")
    analyses = _analyse(paths, scorers)

    from rich.console import Console

    from bubblet.lab.analysis.comparison.arms import compare
    from bubblet.lab.analysis.output.terminal import print_analysis, print_comparison

    comparison = compare(analyses) if len(analyses) > 1 else None
    _warn(comparison.warnings if comparison else ())

    if html:
        from bubblet.lab.analysis.output.page import render_page

        _write(html, render_page(analyses, comparison).encode())
    if plots:
        from bubblet.lab.analysis.output.arm_plots import comparison_plots
        from bubblet.lab.analysis.output.plots import run_plots

        for plot in comparison_plots(comparison) if comparison else run_plots(analyses[0]):
            _write(plots / f"{plot.name}.png", plot.render("png"))

    if as_json:
        print_json((comparison or analyses[0]).to_json())
    elif comparison:
        print_comparison(comparison, Console())
    else:
        print_analysis(analyses[0], Console())


@click.command()
@_paths_argument
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write to.",
)
@_scorer_option
@json_option
def export(paths: Sequence[Path], out: Path, scorers: Sequence[str], as_json: bool) -> None:
    """Write CSV tables of runs, iterations, scripts, attempts and goals, for pandas or R.

    Give runs as for `bubblet lab report`.
    """
    analyses = _analyse(paths, scorers)

    from bubblet.lab.analysis.comparison.arms import compare
    from bubblet.lab.analysis.output import tables

    comparison = compare(analyses)
    _warn(comparison.warnings)
    files = dict(tables.export(comparison))
    for name, content in files.items():
        _write(out / name, content)
    if as_json:
        print_json({"path": str(out.resolve()), "files": list(files), "runs": len(analyses)})


def _analyse(paths: Sequence[Path], scorer_names: Sequence[str]) -> list["Analysis"]:
    from bubblet.lab.analysis.load import load_runs

    runs = load_runs(paths)  # a wrong path is refused before the slow imports

    from bubblet.lab.analysis.output.tables import reserved_names
    from bubblet.lab.analysis.report import analyse
    from bubblet.lab.analysis.scorers import load_scorers

    scorers = load_scorers(scorer_names, reserved_names())
    _warn(warning for run in runs for warning in run.warnings)
    return [analyse(run, scorers) for run in runs]


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(f"Warning: {printable(warning, keep='')}", err=True)


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    click.echo(f"Wrote {printable(str(path))}", err=True)
