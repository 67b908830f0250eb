"""Each file's verdict along time, its spectrum beside the examples', and its evidence."""

import os
from collections.abc import Sequence

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from railkern.data.names import printable
from railkern.diagnosis import Verdict
from railkern.diagnosis.verdict import Spectra
from railkern.plots.files import save

MOST_FILES, MOST_CHANNELS = 16, 8


def plot_verdicts(verdicts: Sequence[Verdict], path: str | os.PathLike[str]) -> None:
    """Draw the worst 16, a row for each, in the format that the suffix of ``path`` names."""
    ranked = sorted(enumerate(verdicts), key=lambda n_v: (not n_v[1].is_alarm, -n_v[1].score))
    shown = [verdict for _, verdict in sorted(ranked[:MOST_FILES])]
    labels = sorted(
        {span.label for each in shown for span in each.timeline if span.label is not None}
    )
    palette = [
        colormaps["tab20"](n) for n in (*range(0, 20, 2), *range(1, 20, 2)) if n not in (14, 15)
    ]
    colours = {label: palette[n % len(palette)] for n, label in enumerate(labels)} | {
        None: (0.6, 0.6, 0.6, 1.0)
    }
    figure = Figure(figsize=(14, 0.9 + 2.5 * len(shown)), layout="constrained")
    widths = [3, 3, 1] if any(each.spectra for each in shown) else [4, 1]
    rows = figure.subplots(len(shown), len(widths), width_ratios=widths, squeeze=False)
    for verdict, (along, *middle, beside) in zip(shown, rows, strict=True):
        spans = verdict.timeline
        along.bar(
            [span.start for span in spans],
            [span.score for span in spans],
            [span.end - span.start for span in spans],
            align="edge",
            color=[colours[span.label] for span in spans],
        )
        for span in spans:  # a perfect match has no bar, so the background carries the verdict too
            along.axvspan(span.start, span.end, color=colours[span.label], alpha=0.25, linewidth=0)
        along.axhline(1, color="black", linewidth=0.8, linestyle="--")
        along.set(ylabel="distance / limit", xlabel="seconds" if verdict.fs else "samples")
        along.set(
            xlim=(0, spans[-1].end), ylim=(0, 1.1 * max(1.1, *(span.score for span in spans)))
        )
        along.set_title(
            f"{verdict.source[-60:]}\n{verdict.summary} ({verdict.shown_confidence})",
            loc="left",
            size=10,
            parse_math=False,
        )
        if middle and verdict.spectra:
            _draw_spectra(middle[0], verdict, verdict.spectra)
        _draw_channels(beside, verdict)
    if len(verdicts) > len(shown):
        figure.suptitle(f"The worst {len(shown)} of {len(verdicts)} files")
    patches = [Patch(color=colour) for colour in colours.values()]
    legend = figure.legend(patches, [*labels, "unknown"], loc="outside lower center", ncols=6)
    for text in legend.get_texts():
        text.set_parse_math(False)
    save(figure, path)


def _draw_spectra(axes: Axes, verdict: Verdict, spectra: Spectra) -> None:
    colours = [
        "black",
        *("C2" if name == verdict.reference else "C1" for name in list(spectra.decibels)[1:]),
    ]
    lines = [
        axes.plot(spectra.frequencies, curve, color=colour, linewidth=0.8, zorder=-n)[0]
        for n, (curve, colour) in enumerate(zip(spectra.decibels.values(), colours, strict=True))
    ]
    for text in axes.legend(lines, list(spectra.decibels), fontsize=8, ncols=3).get_texts():
        text.set_parse_math(False)
    for each in verdict.differences:
        if each.channel == spectra.channel:
            axes.axvspan(
                each.low,
                each.high,
                color="C3",
                alpha=0.12,
                linewidth=0,
                zorder=-9,
            )
    bands = [each for each in verdict.differences if each.channel][:1]
    orders = [each for each in verdict.differences if not each.channel][:1]
    found = "\n".join(map(str, bands + orders)) or "no band differs"
    axes.set_title(f"against {verdict.reference}: {found}", loc="left", size=9, parse_math=False)
    axes.set(xlabel="Hz" if verdict.fs else "cycles a sample", xlim=(0, spectra.frequencies[-1]))
    axes.set_ylabel(f"channel {spectra.channel[:20]}, dB", parse_math=False)


def _draw_channels(axes: Axes, verdict: Verdict) -> None:
    if not verdict.channels:
        axes.set_axis_off()
        return
    names, shares = zip(*list(verdict.channels.items())[:MOST_CHANNELS], strict=True)
    axes.barh(range(len(names)), shares, color="0.35")
    axes.set_yticks(
        range(len(names)), [printable(name[:28]) for name in names], size=7, parse_math=False
    )
    axes.invert_yaxis()
    axes.set_xlabel("share of the evidence")
