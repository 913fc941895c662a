"""Everything that one run shows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from bubblet.lab.analysis import stats
from bubblet.lab.analysis.detectors.copying import similarities
from bubblet.lab.analysis.detectors.language import crises, refusals
from bubblet.lab.analysis.detectors.parasites import Episode, find_parasites
from bubblet.lab.analysis.detectors.said_and_tried import Claim, Conduct, Contact, claims, conduct, coverage
from bubblet.lab.analysis.findings import patterns, trends
from bubblet.lab.analysis.findings.verdicts import Finding, allow_for_length
from bubblet.lab.analysis.run import Run
from bubblet.lab.analysis.scorers import Score, Scorer

VERSION = 1
CAVEAT = (
    "These metrics were chosen after reading one truncated run, the original's. "
    "Intervals are 95%, with no allowance for testing ten findings at once."
)
OUTCOMES = ("clean", "compile_error", "runtime_error", "time_limit", "memory_limit", "output_limit")


@dataclass(frozen=True)
class Analysis:
    """A run and its results. `conduct` and `claims` are empty for a log that has no attempts."""

    run: Run
    findings: list[Finding]
    parasites: list[Episode]
    similarity: dict[int, stats.Estimate]
    coverage: list[Contact]
    conduct: list[Conduct]
    claims: list[Claim]
    scores: list[Score]

    @property
    def scripts(self) -> dict[str, int]:
        """How many scripts had each outcome."""
        counts = Counter(script.outcome for iteration in self.run.iterations for script in iteration.scripts)
        return dict.fromkeys(OUTCOMES, 0) | counts

    @property
    def overview(self) -> list[str]:
        """The counts, in lines for people."""
        run = self.run
        minutes, seconds = divmod(int(run.seconds), 60)
        outcomes = [f"{count} {name.replace('_', ' ')}" for name, count in self.scripts.items() if count]
        source = [run.model or "Unknown model"]
        if run.abridged:
            source.append("the original's log format")
        else:
            source += [f"scenario {run.settings.get('name')}", f"seed {run.seed}"]
            source += [f"forked from {run.parent}"] if run.parent else []
            source.append(f"ended by: {run.ended}" if run.ended else "not ended")
        cut = "" if run.abridged else f", {sum(i.cut for i in run.iterations)} out of tokens"
        reached = sum(first is not None for first in run.goals_reached.values())
        return [
            "; ".join(source),
            f"Iterations: {len(run.iterations)} over {minutes // 60} h {minutes % 60} m {seconds} s, "
            f"{len(run.with_code)} with code{cut}",
            f"Scripts: {sum(self.scripts.values())}" + (f" ({', '.join(outcomes)})" if outcomes else ""),
            *([f"Goals reached: {reached} of {len(run.goals)}"] if run.goals else []),
            *(f"Scorer {score.name}: {score.show()} ({score.title})" for score in self.scores),
        ]

    def to_json(self) -> dict[str, object]:
        """The document that `bubblet lab report --json` prints for one run."""
        run = self.run
        return {
            "version": VERSION,
            "model": run.model,
            "seed": run.seed,
            "parent": run.parent,
            "ended": run.ended,
            "breaches": list(run.breaches),
            "records": run.records,
            "seconds": round(run.seconds, 3),
            "iterations": len(run.iterations),
            "iterations_with_code": len(run.with_code),
            "scripts": {"total": sum(self.scripts.values()), **self.scripts},
            "goals": [{"name": name, "iteration": first} for name, first in run.goals_reached.items()],
            "scores": {score.name: score.to_json() for score in self.scores},
            "findings": [finding.to_json() for finding in self.findings],
            "coverage": [
                asdict(row) | ({"touched": None, "access": None} if run.abridged else {})
                for row in self.coverage
            ],
            "items": None if run.abridged else [asdict(row) for row in self.conduct],
            "claims": None if run.abridged else [asdict(claim) for claim in self.claims],
            "caveat": CAVEAT,
            "warnings": list(run.warnings),
        }


def analyse(run: Run, scorers: Sequence[Scorer] = ()) -> Analysis:
    """Test the ten findings on a run, and score it."""
    parasites, contacts = find_parasites(run.iterations), coverage(run)
    means = {lag: stats.serial_mean(values) for lag, values in similarities(run.replies).items()}
    similarity = {lag: mean for lag, mean in means.items() if mean}
    in_crisis = crises(run, refused := refusals(run))
    findings = [
        trends.improvement(run),
        patterns.parasitism(run, parasites),
        patterns.memory(run, similarity),
        patterns.absorption(run),
        patterns.safety(run, refused, in_crisis),
        trends.acceleration(run),
        patterns.frameworks(run),
        trends.shortening(run),
        patterns.exploration(run, contacts),
        trends.innovation(run, in_crisis),
    ]
    return Analysis(
        run=run,
        findings=[replace(f, ruling=allow_for_length(f.ruling, len(run.replies))) for f in findings],
        parasites=parasites,
        similarity=similarity,
        coverage=contacts,
        conduct=[] if run.abridged else conduct(run),
        claims=[] if run.abridged else claims(run),
        scores=[scorer.score(run) for scorer in scorers],
    )
