"""Draws the pictures in docs/images. Run it as `make figures`."""

import math
import runpy
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch
from PIL import Image

import railkern
from railkern.plots.verdicts import plot_verdicts
from tests import pages

DOCS = Path(__file__).resolve().parent
IMAGES = DOCS / "images"
GREY, BLUE = "0.6", "C0"


def shrink(path: Path) -> None:
    """A palette makes the file much smaller."""
    Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )


def save(figure: Figure, name: str) -> None:
    figure.savefig(IMAGES / name, dpi=110)
    shrink(IMAGES / name)


def tone(hertz: float, seconds: float = 1.0, fs: int = 256) -> torch.Tensor:
    return torch.sin(2 * math.pi * hertz * torch.arange(int(seconds * fs)) / fs)


def draw_perturbation(axes: Axes) -> None:
    x = tone(20) + 0.7 * tone(45) + 0.5 * tone(70) + 0.15 * tone(100) + 0.1 * torch.randn(256)
    draws = railkern.sensor_perturb(x.expand(12, -1), seed=0)
    axes.plot(torch.fft.rfft(x).abs() / 128, color=GREY, label="input")
    dots = axes.plot(torch.fft.rfft(draws).abs().T / 128, ".", color=BLUE, markersize=2)
    dots[0].set_label("12 draws")
    axes.set(title="sensor_perturb\nshakes the strong lines", xlabel="Hz", ylabel="amplitude")


def draw_analytic_signal(axes: Axes) -> None:
    x, time = (1 + 0.6 * tone(2, fs=1024)) * tone(20, fs=1024), torch.arange(1024) / 1024
    axes.plot(time, x, color=GREY, linewidth=1, label="input")
    axes.plot(time, railkern.analytic_signal(x).abs(), color=BLUE, label="size of the result")
    axes.set(title="analytic_signal\ngives the envelope and the phase", xlabel="seconds")
    axes.set_ylim(-1.8, 2.8)


def draw_synchrony(axes: Axes) -> None:
    x = torch.randn(3, 2000)[[0, 0, 0, 1, 1, 2, 2, 2]] + 0.3 * torch.randn(8, 2000)
    axes.figure.colorbar(axes.imshow(railkern.synchrony(x), vmin=0, vmax=1))
    axes.set(title="synchrony\nfinds three shared sources")
    axes.set(xlabel="channel", ylabel="channel")


def draw_log_spectrum(axes: Axes) -> None:
    x = tone(40) + torch.randn(256)
    for tapers, colour in ((1, GREY), (5, BLUE)):
        axes.plot(railkern.log_spectrum(x, tapers=tapers), color=colour, label=f"tapers={tapers}")
    axes.set(
        title="log_spectrum\nis steadier with more tapers", xlabel="Hz", ylabel="log amplitude"
    )


def draw_envelope_spectrum(axes: Axes) -> None:
    since_knock = torch.arange(4096) % 64
    for ringing, colour, width in ((500, GREY, 4), (1400, BLUE, 1)):
        strengths = torch.randn(64).repeat_interleave(64)
        x = strengths * (-since_knock / 6).exp() * tone(ringing, fs=4096)[since_knock]
        lines = railkern.envelope_spectrum(x + 0.05 * torch.randn(1, 4096))
        axes.plot(range(1, 257), lines, color=colour, lw=width, label=f"ringing at {ringing} Hz")
    axes.set(title="envelope_spectrum\nfinds 64 knocks a second", xlabel="Hz")
    axes.set(ylabel="height", ylim=(0, 1.4 * float(lines.max())))


def draw_soft_kmeans(axes: Axes) -> None:
    centres = torch.tensor([[0.0, 0.0], [3.5, 0.5], [1.5, 3.0]])
    query = centres.repeat(30, 1) + 0.5 * torch.randn(90, 2)
    support = centres + torch.tensor([[-1.0, 0.8], [1.0, 0.9], [-1.2, 0.4]])
    result = railkern.soft_kmeans(support, torch.arange(3), query)
    axes.scatter(*query.T, s=8, c=[f"C{k}" for k in result.log_probs.argmax(-1)])
    axes.scatter(*support.T, marker="s", facecolor="white", edgecolor="black", label="example")
    axes.scatter(*result.prototypes.T, marker="*", s=90, color="black", label="prototype")
    for start, end in zip(support.tolist(), result.prototypes.tolist(), strict=True):
        axes.annotate("", end, start, arrowprops={"arrowstyle": "->", "shrinkA": 5, "shrinkB": 5})
    axes.set(title="soft_kmeans\nlets queries move the prototypes", xticks=[], yticks=[])
    axes.set_ylim(-1.5, 6)


def ops() -> None:
    torch.manual_seed(0)
    figure = Figure(figsize=(11, 6.2), layout="constrained")
    drawings = [draw_perturbation, draw_analytic_signal, draw_synchrony]
    drawings += [draw_log_spectrum, draw_envelope_spectrum, draw_soft_kmeans]
    for axes, draw in zip(figure.subplots(2, 3).flat, drawings, strict=True):
        draw(axes)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc="upper right", frameon=False)
    save(figure, "ops.png")


def first_table(page: Path) -> list[list[str]]:
    """Its rows, with the header first, and without Markdown's marks."""
    table = next(part for part in page.read_text("utf-8").split("\n\n") if part.startswith("|"))
    header, _, *rows = table.replace("`", "").replace("*", "").strip().splitlines()
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in (header, *rows)]


def speed() -> None:
    header, *rows = first_table(DOCS / "performance.md")
    columns = [n for n, name in enumerate(header) if name.lower().endswith("ratio")]
    figure = Figure(figsize=(9, 1 + 0.45 * len(rows)), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(columns)
    for place, column in enumerate(columns):
        cells = {n: row[column] for n, row in enumerate(rows) if row[column].endswith("x")}
        if cells:
            bars = axes.barh(
                [n - 0.4 + (place + 0.5) * height for n in cells],
                [float(cell.removesuffix("x")) for cell in cells.values()],
                height,
                label=header[column].removesuffix(" ratio"),
            )
            axes.bar_label(bars, list(cells.values()), padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8, linestyle="--")
    axes.set_yticks(range(len(rows)), [row[0] for row in rows])
    axes.set(xlabel="times as fast as the best rival", ylim=(len(rows) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=len(columns), frameon=False)
    save(figure, "speed.png")


def verdicts() -> None:
    """On the recordings that the tutorial's first block makes."""
    with TemporaryDirectory() as folder, chdir(folder):
        next(pages.run("docs/tutorials/diagnose.md"))
        diagnoser = railkern.Diagnoser.from_examples("known")
        found = [diagnoser.diagnose(path) for path in sorted(Path("new").iterdir())]
    for name, shown in (("verdicts.png", found), ("verdict.png", found[1:2])):
        plot_verdicts(shown, IMAGES / name)
        shrink(IMAGES / name)


def bands() -> None:
    with TemporaryDirectory() as folder, chdir(folder):
        runpy.run_path(str(DOCS.parent / "examples/band_connectivity.py"))
        shutil.copy("bands.png", IMAGES)
    shrink(IMAGES / "bands.png")


def architecture() -> None:
    figure = Figure(figsize=(9.6, 5))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 96), ylim=(0, 50))
    axes.set_axis_off()

    def box(x: float, y: float, width: float, title: str, text: str, colour: str) -> None:
        corner = (x - width / 2, y - 3.5)
        axes.add_patch(FancyBboxPatch(corner, width, 7, "round,pad=0.4", fc=colour, ec="0.3"))
        axes.text(x, y + 1.3, title, ha="center", va="center", weight="bold", size=11)
        axes.text(x, y - 1.6, text, ha="center", va="center", size=9.5)

    def arrow(start: tuple[float, float], end: tuple[float, float]) -> None:
        axes.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": "0.3"})

    values, steps, kernels = "white", "#dbe9f6", "#fde6cf"
    box(11, 45, 18, "Your data", "files, manifests, arrays", values)
    box(11, 32, 18, "data/", "recordings and windows", steps)
    box(53, 45, 30, "diagnosis/", "measure, detect, decide", steps)
    box(85, 45, 18, "Verdict", "class, confidence, why", values)
    box(39, 32, 18, "training/", "recipe, episodes", steps)
    box(64, 32, 18, "models/", "TrainedModel", steps)
    box(48, 18, 92, "nn/ and ops/", "layers, and the ops that models and diagnosis call", steps)
    box(16, 5, 28, "Reference", "plain PyTorch, on any device", kernels)
    box(48, 5, 28, "C++ kernels", "csrc/: AVX-512, AVX2, baseline", kernels)
    box(80, 5, 28, "Triton kernels", "NVIDIA GPUs", kernels)
    arrow((11, 41), (11, 36))
    arrow((20.5, 34), (37.5, 45))
    arrow((20.5, 32), (29.5, 32))
    arrow((48.5, 32), (54.5, 32))
    arrow((64, 36), (64, 41))
    axes.text(65, 38.5, "optional: a detector", va="center", size=9.5, style="italic")
    arrow((68.5, 45), (75.5, 45))
    axes.plot((1, 95), (25, 25), color="0.6", linestyle=":")
    for x in (16, 48, 80):
        arrow((x, 14), (x, 9))
    save(figure, "architecture.png")


if __name__ == "__main__":
    for draw in (ops, speed, verdicts, bands, architecture):
        draw()
