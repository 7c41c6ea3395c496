"""The fastest rule at each point of a grid, and its resends beside it. Rules that tie share a cell, in stripes."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib import color_sequences
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import SymLogNorm, to_hex
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from searchtrace.present.plots import canvas
from searchtrace.present.plots.predicted_times import PAGE_INCHES
from searchtrace.present.plots.style import INK, PALE, Look, rule_looks
from searchtrace.study.maps import Entry, WinnerMap

LABELS = {"path.mbps": "Rate (Mb/s)", "path.rtt_ms": "RTT (ms)"}
MOST_TICKS = 10
MOST_MARKED = 20  # Cells along an axis. Smaller ones have no room for a marker.
SPARE_COLOURS = [to_hex(colour) for colour in color_sequences["Set2"]]
SIDE = 0.88  # Of a cell. With gaps, a tie's stripes are not taken for cells
BEHIND_LEAD = canvas.CLEAR | {"pad": 0.6}
FEW_RESENDS = 10  # Up to here the shades are linear.


def winner_maps(maps: Sequence[WinnerMap], what: str, target: Any) -> list[Axes]:
    """Two panels for each map."""
    axes = canvas.panels(target, 2 * len(maps), widths=(1, 1))
    if canvas.is_ours(axes[0]):
        axes[0].figure.figure.set_size_inches(PAGE_INCHES, len(maps) * (3.0 if len(maps[0].axes) > 1 else 1.3))
    won = [entry for one in maps for entry, _ in _stripes(one)]
    names = {entry.name for entry in won}
    looks = _looks([name for name in maps[0].names if name in names])
    most = max([FEW_RESENDS, *(entry.resends for entry in won)])
    shades = SymLogNorm(FEW_RESENDS, linscale=0.5, vmin=0, vmax=10 ** math.ceil(math.log10(most)))
    for one, winner_ax, resends_ax in zip(maps, axes[::2], axes[1::2], strict=True):
        _winners(winner_ax, one, looks)
        _resends(resends_ax, one, shades)
        canvas.heading(winner_ax, f"Fastest for {what}: {one.where}")
        canvas.heading(resends_ax, "What it resends")
    entries: canvas.Entries = [
        (Line2D([], [], color=look.colour, linewidth=7, solid_capstyle="butt", **_marker(look)), name)
        for name, look in looks.items()
    ]
    if any(one.all_tie(cell) for one in maps for row in one.cells for cell in row):
        entries.append((Patch(color=PALE), "all tie"))
    caption = "Stripes are rules that tie, in this order:"
    if _has_room_for_leads(maps[0]):
        caption = f"A percentage is the time saved against the next fastest. {caption}"
    canvas.legend(axes[0], entries, caption)
    canvas.mark_predicted(axes)
    return axes


def _looks(names: Sequence[str]) -> dict[str, Look]:
    """Versions of a rule share a colour in other figures, but a stripe has nothing else."""
    looks: dict[str, Look] = {}
    for at, (name, look) in enumerate(rule_looks(names).items()):
        is_taken = any(look.colour == other.colour for other in looks.values())
        looks[name] = look._replace(colour=SPARE_COLOURS[at % len(SPARE_COLOURS)]) if is_taken else look
    return looks


def _stripes(one: WinnerMap) -> list[tuple[Entry, Rectangle]]:
    return [
        (entry, Rectangle((x + SIDE * (at / len(cell) - 0.5), y - SIDE / 2), SIDE / len(cell), SIDE))
        for y, row in enumerate(one.cells)
        for x, cell in enumerate(row)
        for at, entry in enumerate(cell)
    ]


def _marker(look: Look) -> dict[str, Any]:
    return {"marker": look.marker, "markersize": 4, "markerfacecolor": "white", "markeredgewidth": 0}


def _has_room_for_leads(one: WinnerMap) -> bool:
    return max(len(one.cells), len(one.cells[0])) <= MOST_TICKS


def _winners(ax: Axes, one: WinnerMap, looks: dict[str, Look]) -> None:
    """A sole winner also has its marker, which tells it in grey."""
    stripes = _stripes(one)
    colours = [looks[entry.name].colour for entry, _ in stripes]
    ax.add_collection(PatchCollection([stripe for _, stripe in stripes], facecolors=colours, linewidths=0))
    for y, row in enumerate(one.cells):
        for x, cell in enumerate(row):
            if one.all_tie(cell):
                ax.add_patch(Rectangle((x - SIDE / 2, y - SIDE / 2), SIDE, SIDE, color=PALE, linewidth=0.3))
            elif len(cell) == 1 and max(len(row), len(one.cells)) <= MOST_MARKED:
                ax.plot(x, y, **_marker(looks[cell[0].name]))
            elif not cell:
                ax.plot(x, y, marker="x", color=INK, markersize=3)
            if (lead := one.leads[y][x]) and _has_room_for_leads(one):
                ax.text(
                    x, y - SIDE / 3.2, f"{lead:.0%}", color=INK, size=5.5, ha="center", va="center", bbox=BEHIND_LEAD
                )
    _frame(ax, one)


def _resends(ax: Axes, one: WinnerMap, shades: SymLogNorm) -> None:
    stripes = _stripes(one)
    shaded = PatchCollection([stripe for _, stripe in stripes], cmap="YlOrBr", norm=shades, linewidths=0)
    shaded.set_array([entry.resends for entry, _ in stripes])
    ax.add_collection(shaded)
    canvas.colour_bar(ax, shaded, "Predicted resends", format="{x:,.0f}").minorticks_off()
    _frame(ax, one)


def _frame(ax: Axes, one: WinnerMap) -> None:
    """Cells are evenly spaced, whatever their values."""
    for axis, key, ticks in zip((ax.xaxis, ax.yaxis), [*one.axes, ""], one.ticks(), strict=False):
        canvas.spaced_ticks(axis, [canvas.literal(tick) for tick in ticks if key], MOST_TICKS)
        axis.label.set_text(canvas.literal(LABELS.get(key, key)))
    ax.set(xlim=(-0.5, len(one.cells[0]) - 0.5), ylim=(-0.5, len(one.cells) - 0.5))
