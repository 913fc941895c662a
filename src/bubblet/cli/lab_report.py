"""`bubblet lab report`."""

from pathlib import Path

import click

from bubblet.cli.options import json_option, print_json
from bubblet.model.errors import InputError
from bubblet.model.text import printable


@click.command("report")
@click.argument("paths", metavar="RUN_OR_LOG...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), help="Write one self-contained page."
)
@click.option(
    "--plots", type=click.Path(file_okay=False, path_type=Path), help="Write the plots there as PNG."
)
@json_option
def command(paths: tuple[Path, ...], html: Path | None, plots: Path | None, as_json: bool) -> None:
    """Test the Prisoner Experiment's ten findings on a run, or compare several runs.

    Give runs by folder or name, a sweep's folder, or a log in the original experiment's format.
    Nothing in a log is executed.
    """
    from bubblet.lab.analysis.load import load_runs

    if html and (
        html.suffix == ".jsonl" or (html.exists() and any(p.exists() and html.samefile(p) for p in paths))
    ):
        raise InputError(f"--html {html} would overwrite a log")
    runs = load_runs(paths)

    from rich.console import Console

    from bubblet.lab.analysis.arms import compare
    from bubblet.lab.analysis.output.terminal import print_analysis, print_comparison
    from bubblet.lab.analysis.report import analyse

    analyses = [analyse(run) for run in runs]
    comparison = compare(analyses) if len(analyses) > 1 else None
    for warnings in (*(run.warnings for run in runs), comparison.warnings if comparison else ()):
        for warning in warnings:
            click.echo(f"Warning: {printable(warning, keep='')}", err=True)

    if html:
        from bubblet.lab.analysis.output.page import render_page

        _write(html, render_page(analyses, comparison).encode())
    if plots:
        from bubblet.lab.analysis.output.plots import comparison_plots, run_plots

        for plot in comparison_plots(comparison) if comparison else run_plots(analyses[0]):
            _write(plots / f"{plot.name}.png", plot.render("png"))

    if as_json:
        print_json((comparison or analyses[0]).to_json())
    elif comparison:
        print_comparison(comparison, Console())
    else:
        print_analysis(analyses[0], Console())


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    click.echo(f"Wrote {printable(str(path))}", err=True)
