"""What all plots share: their colours, their style and their rendering."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct under colour blindness.
BLUE, ORANGE, GREEN, RED, PINK, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
SERIES = (BLUE, RED, GREEN, PINK, ORANGE, SKY)
GREY = "#d5d8dc"
PANELS_ACROSS = 4
_STYLE = {
    "text.parse_math": False,  # labels hold a model's text
    "svg.fonttype": "none",
    "svg.hashsalt": "bubblet",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Plot:
    """A plot that is not drawn until it is asked for. With several `panels`, it is handed each one's axes."""

    name: str
    title: str
    draw: Callable[..., None]
    height_inches: float = 3.2
    panels: int = 1

    def render(self, kind: str) -> bytes:
        """As `svg` or `png`."""
        with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
            figure = Figure(figsize=(6.6, self.height_inches), layout="constrained")
            columns = min(self.panels, PANELS_ACROSS)
            grid = figure.subplots(-(-self.panels // columns), columns, sharey=True, squeeze=False).ravel()
            for spare in grid[self.panels :]:
                spare.set_visible(False)
            figure.suptitle(ascii_label(self.title, 80), x=0.01, ha="left", fontweight="bold")
            self.draw(*grid[: self.panels])
            if labels := grid[0].get_legend_handles_labels()[1]:
                figure.legend(loc="outside lower center", ncols=max(1, 105 // (max(map(len, labels)) + 5)))
            file = io.BytesIO()
            unsigned = dict.fromkeys(
                ("Creator", "Date", "Format", "Type") if kind == "svg" else ("Software",)
            )
            figure.savefig(file, format=kind, dpi=130, metadata=unsigned)
        return file.getvalue()


def say_nothing(axes: Axes, message: str) -> None:
    """Put a message in place of a plot that has no data."""
    axes.text(0.5, 0.5, message, ha="center", va="center", color="grey", fontsize=12)
    axes.set_axis_off()


def ascii_label(text: str, most: int) -> str:
    """Text from a log in ASCII, which every font has, and short enough to fit."""
    shown = "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in text)
    return shown if len(shown) <= most else f"{shown[: most // 2]}...{shown[3 - most // 2 :]}"
