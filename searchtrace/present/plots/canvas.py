"""Axes, legends and files at the size of a paper's column."""

import os
import textwrap
import warnings
from collections.abc import Sequence
from typing import IO, Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import ScaledTranslation

from searchtrace.model.arrays import Array
from searchtrace.model.errors import UsageError
from searchtrace.present.text import counted, printable
from searchtrace.system.atomic import check_writable, replacing

COLUMN_INCHES = 3.4
NARROW_INCHES = 2.5  # In a narrower panel, labels at matplotlib's usual size run into each other.
NARROW_CHARACTERS = 32  # Of an x-axis's label, across a third of a page
FONT_POINTS = 8
SMALL_POINTS = 7
TINY_POINTS = 6  # The least that publishers take
LEGEND_ROW_INCHES = 0.145
LEGEND_STYLE: dict[str, Any] = {
    "frameon": False,
    "handlelength": 2.4,
    "handletextpad": 0.5,
    "columnspacing": 1,
    "labelspacing": 0.3,
    "borderpad": 0,
}
BELOW: dict[str, Any] = {**LEGEND_STYLE, "loc": "outside lower center", "fontsize": SMALL_POINTS}  # A figure's legend
LABEL_WIDTHS = (48, 36, 28, 22, 16)  # In characters: a legend's labels are wrapped at the first that fits.
TWO_COLUMNS_CHARACTERS = 50  # The most that fit across a figure, beside their two handles
NOTE_LINES = 12  # Enough to name every built-in rule in one paragraph
WIDE = 30  # Greatest over least. Past it, a linear axis squeezes the small values into its first 3%.
CLEAR = {"facecolor": "white", "edgecolor": "none", "pad": 1}  # Behind text that lines may cross
ENTRIES = "searchtrace_entries"  # Kept on a panel's legend, so that it can be made again
FORMATS = ("png", "pdf", "svg")
SAVING: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.hashsalt": "searchtrace"}

Entries = list[tuple[Artist, str]]  # Of a legend


class PaperFigure(Figure):
    """Embeds its fonts as TrueType, which publishers ask for, whatever the global settings are."""

    composed = False  # Of several figures, which are then drawn as on a caller's axes

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context(SAVING):
            super().savefig(*arguments, **options)


def blank_figure() -> PaperFigure:
    """One that pyplot does not know of, for files."""
    return PaperFigure(figsize=(COLUMN_INCHES, 2.2), dpi=150, layout="constrained")


def panels(target: Any, count: int = 1, inches: float = 2.2, widths: Sequence[float] = (1,)) -> list[Axes]:
    """The caller's axes, untouched; or new ones, in the figure given or in a new pyplot figure.

    They share their x-axis, unless `widths` puts several in a row.
    """
    if target is not None and not isinstance(target, Figure):
        given = list(np.ravel(target))
        if len(given) != count or not all(isinstance(ax, Axes) for ax in given):
            raise UsageError(f"This figure has {counted(count, 'panel')}. Give as many axes in ax.")
        return given
    if target is None:
        import matplotlib.pyplot as plt

        target = plt.figure(FigureClass=PaperFigure, dpi=150, layout="constrained")
    if isinstance(target, PaperFigure):
        target.set_size_inches(COLUMN_INCHES, inches)
    grid = (count // len(widths), len(widths))
    made = list(target.subplots(*grid, sharex=len(widths) == 1, squeeze=False, width_ratios=widths).ravel())
    for ax in made:
        as_for_paper(ax)
    target.align_ylabels(made if len(widths) == 1 else [])  # In a grid, rows of names would push the others away.
    return made


def as_for_paper(ax: Axes) -> None:
    """Give new axes the small type and thin lines that suit a paper's column."""
    ax.tick_params(labelsize=SMALL_POINTS, length=2.5, width=0.6, pad=2)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_linewidth(0.6)
    for text in (ax.xaxis.label, ax.yaxis.label):
        text.set_fontsize(FONT_POINTS)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_offset_text().set_fontsize(SMALL_POINTS)


def is_ours(ax: Axes) -> bool:
    return isinstance(ax.figure, PaperFigure) and not ax.figure.composed


def literal(text: object, width: int = 56, most_lines: int = 3) -> str:
    """Users' text, safe from mathtext, and wrapped so that it cannot push the axes away."""
    wrapped = "\n".join(textwrap.wrap(printable(text), width, max_lines=most_lines, placeholder="…"))
    return (" " if wrapped.startswith("_") else "") + wrapped.replace("$", r"\$")


def paragraphs(note: str) -> str:
    return "\n".join(literal(line, most_lines=NOTE_LINES) for line in note.splitlines())


def heading(ax: Axes, text: str) -> None:
    """Only on a figure of ours: the caller's has a caption."""
    if is_ours(ax):
        ax.set_title(literal(text, 46), loc="left", fontsize=FONT_POINTS, pad=4)


def name_kind(ax: Axes, kind: str, about: str) -> None:
    """Says "Measured" or "Replayed" in the title, or in the x-axis's label where there is no title."""
    heading(ax, kind + about)
    if not is_ours(ax):
        label = ax.get_xlabel()
        label = f"{kind} {label[:1].lower()}{label[1:]}"
        ax.set_xlabel(textwrap.fill(label, NARROW_CHARACTERS) if _is_narrow(ax) else label)
        _shrink_if_narrow(ax)


def _is_narrow(ax: Axes) -> bool:
    return bool(ax.bbox.width / ax.figure.dpi < NARROW_INCHES)


def _shrink_if_narrow(ax: Axes) -> None:
    if _is_narrow(ax) and float(ax.xaxis.label.get_fontsize()) > FONT_POINTS:
        ax.tick_params(labelsize=SMALL_POINTS)
        for text in (ax.xaxis.label, ax.yaxis.label):
            text.set_fontsize(FONT_POINTS)


def mark_predicted(drawn: Axes | Sequence[Axes]) -> None:
    """Above a figure of ours; inside the first panel where the axes are the caller's."""
    ax, words = np.ravel(np.array(drawn, object))[0], "Predicted by simulation"
    if is_ours(ax):
        ax.figure.set_figheight(ax.figure.get_figheight() + LEGEND_ROW_INCHES)
        ax.figure.suptitle(words, fontsize=FONT_POINTS, style="italic")
    else:
        ax.text(0.02, 0.98, words, transform=ax.transAxes, va="top", fontsize="small", style="italic", bbox=CLEAR)


def legend(ax: Axes, entries: Sequence[tuple[Artist, str]], note: str = "") -> None:
    """Below, so that it covers no data. A figure of ours grows to hold it, and only that has the note."""
    figure = ax.figure
    if not isinstance(figure, PaperFigure) or figure.composed or figure.legends:
        _shrink_if_narrow(ax)
        _small_legend(ax, entries)
        return
    handles, labels = [handle for handle, _ in entries], [literal(label, LABEL_WIDTHS[0]) for _, label in entries]
    longest = max(map(len, labels), default=0)
    half = -(-len(labels) // 2)
    side_by_side = sum(max(map(len, column), default=0) for column in (labels[:half], labels[half:]))
    columns = 4 if longest <= 7 else 3 if longest <= 13 else 2 if side_by_side <= TWO_COLUMNS_CHARACTERS else 1
    columns = 2 if (columns, len(labels)) == (3, 4) else columns
    lines = -(-sum(label.count("\n") + 1 for label in labels) // columns) + len(paragraphs(note).splitlines())
    figure.set_figheight(figure.get_figheight() + LEGEND_ROW_INCHES * lines)
    figure.legend(handles, labels, ncols=columns, title=paragraphs(note) or None, title_fontsize=SMALL_POINTS, **BELOW)


def _small_legend(ax: Axes, entries: Sequence[tuple[Artist, str]]) -> None:
    """Under the x-axis's label, in as many columns as the panel has room for, and wrapped if one is too wide."""
    box = ax.xaxis.get_tightbbox()
    drop_inches = max(0, ax.bbox.y0 - box.y0) / ax.figure.dpi if box else 0
    below = ax.transAxes + ScaledTranslation(0, -drop_inches, ax.figure.dpi_scale_trans)
    style: dict[str, Any] = LEGEND_STYLE | {"handlelength": 1.7, "handletextpad": 0.3, "columnspacing": 0.7}
    style |= {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    shapes = [(columns, LABEL_WIDTHS[0]) for columns in range(min(len(entries), 6), 1, -1)]
    for columns, width in shapes + [(1, width) for width in LABEL_WIDTHS if entries]:
        handles, labels = [handle for handle, _ in entries], [literal(label, width) for _, label in entries]
        made = ax.legend(handles, labels, ncols=columns, fontsize=TINY_POINTS, borderaxespad=0.3, **style)
        vars(made)[ENTRIES] = entries
        if made.get_window_extent().width <= ax.bbox.width:
            return


def refit_legends(ax: Axes) -> None:
    """A panel's labels take room from it and from its neighbours, so a legend that did fit may no longer."""
    figure = ax.figure.figure
    made = [(panel, own) for panel in figure.axes if (own := panel.get_legend()) and ENTRIES in vars(own)]
    if made and (layout := figure.get_layout_engine()):
        layout.execute(figure)
    for panel, own in made:
        if own.get_window_extent().width > panel.bbox.width:
            _small_legend(panel, vars(own)[ENTRIES])


def log_if_wide(ax: Axes, values: Any, ratio: float = WIDE, *, y: bool = False, floor: float | None = None) -> bool:
    """Values up to `floor` do not count as decades. If there are any, the axis is linear up to the next one."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    above = values if floor is None else values[values > floor]
    if not len(above) or above.min() <= 0 or above.max() <= ratio * above.min():
        return False
    axis, set_scale = (ax.yaxis, ax.set_yscale) if y else (ax.xaxis, ax.set_xscale)
    if len(above) < len(values):
        set_scale("symlog", linthresh=10 ** np.floor(np.log10(above.min())), linscale=0.5)
    else:
        set_scale("log")
        if values.max() > 10**4 * values.min():  # A label at each decade would not fit.
            axis.set_major_locator(LogLocator(numticks=5))
        elif values.max() < 100 * values.min():
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if values.max() < WIDE * values.min() else (1, 3)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())
    return True


def rug(ax: Axes, times_us: Array, width_us: float, height: float, colour: str) -> Artist:
    """Ticks along the bottom, a thousand at most across `width_us`."""
    ticks_s = np.unique(np.round(times_us / width_us, 3)) * width_us / 1e6
    heights = np.full(len(ticks_s), height)
    return ax.plot(ticks_s, heights, "|", color=colour, mew=0.5, transform=ax.get_xaxis_transform())[0]


def spaced_ticks(axis: Axis, labels: Sequence[str], most: int) -> None:
    """For cells at 0, 1, 2 and so on."""
    step = -(-len(labels) // most) or 1
    axis.set_ticks(range(0, len(labels), step), labels[::step])


def colour_bar(ax: Axes, shaded: ScalarMappable, label: str, **options: Any) -> Axes:
    bar = ax.figure.colorbar(shaded, ax=ax, **options)
    bar.set_label(label, fontsize=FONT_POINTS)
    bar.ax.tick_params(labelsize=SMALL_POINTS)
    return bar.ax


def say(ax: Axes, text: str) -> None:
    """In a panel that has no data to show."""
    ax.text(
        0.5,
        0.5,
        literal(text, 40),
        transform=ax.transAxes,
        ha="center",
        va="center",
        fontsize=SMALL_POINTS,
        bbox=CLEAR,
    )
    ax.set_yticks([])


def thinned(x: Array, y: Array, most: int = 1500) -> tuple[Array, Array]:
    """The extremes of each sliver of x: the same picture, in a small file."""
    if len(x) <= 2 * most:
        return x, y
    sliver = ((x - x[0]) * (most / max(x[-1] - x[0], 1e-12))).astype(int)
    order = np.lexsort((y, sliver))
    edges = np.flatnonzero(np.diff(sliver[order]))
    keep = np.unique(np.concatenate([order[edges], order[edges + 1], order[[0, -1]], [0, len(x) - 1]]))
    return x[keep], y[keep]


def check_picture(path: str) -> str:
    form = os.path.splitext(path)[1][1:].lower()
    if form not in FORMATS:
        raise UsageError(f"A figure cannot be written as '{path}'. End the name in .png, .pdf or .svg.")
    check_writable(path)
    return form


def render(figure: Figure, file: IO[bytes], form: str) -> None:
    # No date inside, so that the same data gives the same file.
    metadata = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(form)
    with matplotlib.rc_context(SAVING), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(file, format=form, dpi=300, metadata=metadata)


def save(drawn: Figure | Axes | Sequence[Axes], path: str | os.PathLike[str]) -> None:
    """Write a figure, or the figure that holds these axes, as PNG, PDF (with TrueType fonts) or SVG."""
    figure = drawn if isinstance(drawn, Figure) else np.ravel(np.array(drawn, object))[0].figure
    form = check_picture(os.fspath(path))
    with replacing(os.fspath(path)) as file:
        render(figure.figure, file, form)
