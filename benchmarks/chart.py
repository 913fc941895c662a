"""The speed chart: one panel for each kind of work, one bar for each way to run it."""

_OURS, _CONFINED, _UNCONFINED = "#1f6fb2", "#7d8791", "#d3d7db"


def draw(results, cores, path):
    from matplotlib.figure import Figure

    names = sorted(
        next(iter(results.values())), key=lambda name: (_colour(name) != _OURS, _colour(name), name)
    )
    figure = Figure(figsize=(13, 5.4), layout="constrained")
    panels = figure.subplots(2, -(-len(results) // 2), sharey=True).ravel()
    for spare in panels[len(results) :]:
        spare.set_visible(False)
    for panel, (title, rates) in zip(panels, results.items(), strict=False):
        bars = panel.barh(names, [rates.get(name, 0) for name in names], color=list(map(_colour, names)))
        panel.bar_label(bars, [_label(rates, name) for name in names], padding=3, fontsize=9)
        panel.set_title(title, fontsize=10, loc="left")
        panel.set_xlim(0, max(rates.values()) * 1.7)
        panel.set_xticks([])
        panel.tick_params(length=0)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    note = f"Submissions a second on {cores} cores, and the ratio to bubblewrap. Pale bars confine nothing."
    figure.supxlabel(note, fontsize=9)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)


def _colour(name):
    return (
        _OURS if name == "bubblet" else _UNCONFINED if name.startswith(("bare", "unconfined")) else _CONFINED
    )


def _label(rates, name):
    return f"{rates[name]:.3g}  ({rates[name] / rates['bubblewrap']:.1f}x)" if name in rates else "not run"
