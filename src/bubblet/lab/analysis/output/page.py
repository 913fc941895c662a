"""The report as one HTML page that needs nothing else, and may load nothing else."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources

import jinja2
from markupsafe import Markup

from bubblet.lab.analysis.comparison.arms import DIFFERENCE_CAVEAT, Comparison
from bubblet.lab.analysis.comparison.effects import EFFECTS_RULE
from bubblet.lab.analysis.comparison.peak import MIN_RUNS, PEAK_RULE
from bubblet.lab.analysis.findings.verdicts import MIN_REPLIES, MIN_REPLIES_TO_DENY
from bubblet.lab.analysis.output.arm_plots import comparison_plots
from bubblet.lab.analysis.output.drawing import Plot
from bubblet.lab.analysis.output.plots import run_plots
from bubblet.lab.analysis.report import CAVEAT, Analysis
from bubblet.model.text import printable

_MOST_RUNS_WITH_PLOTS = 12  # each run's plots take a second to draw


def render_page(analyses: Sequence[Analysis], comparison: Comparison | None = None) -> str:
    """The page for one run, or for several and their comparison."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    script = resources.files(__package__).joinpath("templates/page.js").read_text()
    return environment.get_template("page.html").render(
        analyses=analyses,
        comparison=comparison,
        comparison_plots=_inline(_worth_showing(comparison)) if comparison else [],
        plots=lambda analysis, key: _inline(run_plots(analysis, lambda number: f"#{key}-{number}")),
        with_plots=len(analyses) <= _MOST_RUNS_WITH_PLOTS,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        difference_caveat=DIFFERENCE_CAVEAT,
        effects_rule=EFFECTS_RULE,
        min_runs=MIN_RUNS,
        peak_rule=PEAK_RULE,
        caveat=CAVEAT,
        min_replies=MIN_REPLIES,
        min_replies_to_deny=MIN_REPLIES_TO_DENY,
    )


def _worth_showing(comparison: Comparison) -> list[Plot]:
    return [
        plot
        for plot in comparison_plots(comparison)
        if plot.name != "peaks" or len(comparison.peak.peaks) > 1
    ]


def _inline(plots: list[Plot]) -> list[tuple[str, Markup]]:
    """Each plot's title and SVG element. matplotlib escapes the text that it writes."""
    documents = ((plot.title, plot.render("svg").decode()) for plot in plots)
    return [
        (title, Markup(svg[svg.index("<svg") :].replace(' target="_blank"', ""))) for title, svg in documents
    ]
