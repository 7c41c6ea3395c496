"""One client's responses as a waterfall: a bar for each, from its request to its end, coloured by cause."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from searchtrace.evaluate.causes import CAUSES
from searchtrace.evaluate.clients import Client, Response
from searchtrace.model.arrays import Array
from searchtrace.present.client_view import clock_time
from searchtrace.present.plots import canvas
from searchtrace.present.plots.style import BLUE, GREEN, INK, ORANGE, PINK, RED, SKY, VIOLET
from searchtrace.present.text import counted, size

COLOURS = (ORANGE, SKY, BLUE, VIOLET, RED, GREEN, PINK, "#F0E442", "#AAAAAA")  # In the order of CAUSES
MOST_BARS = 60  # With more, the labels would not fit on a page.
BAR_INCHES = 0.11
HALF_BAR = 0.38  # Of the distance between two bars
LEAST_SHOWN_SHARE = 0.001  # Of the time axis. A cause with less has no visible bar, and so no place in the legend.
NOTE = "Pauses are drawn where they fell. With data in flight, colours show shares and not order."


def waterfall(client: Client, target: Any) -> Axes:
    everything = client.responses()
    slowest = sorted(everything, key=lambda response: -response.total_us)[:MOST_BARS]
    shown = sorted(slowest, key=lambda response: response.requested_us)
    (ax,) = canvas.panels(target, inches=0.9 + BAR_INCHES * max(len(shown), 4))
    which = counted(len(shown), "response")
    if len(shown) < len(everything):
        which = f"the slowest {len(shown)} of {len(everything):,} responses"
    if shown:
        _draw(ax, shown)
    else:
        canvas.say(ax, "This client got no response.")
    canvas.heading(ax, f"Measured: {client.name}, {which}")
    return ax


def _draw(ax: Axes, shown: list[Response]) -> None:
    zero_us = shown[0].requested_us
    width_s = max(1, max(response.end_us for response in shown) - zero_us) / 1e6
    boxes = defaultdict(list)
    for row, response in enumerate(shown):
        for cause, from_us, until_us in _stretches(response):
            left, right = (from_us - zero_us) / 1e6, (until_us - zero_us) / 1e6
            top, bottom = row - HALF_BAR, row + HALF_BAR
            boxes[cause].append([(left, top), (right, top), (right, bottom), (left, bottom)])
    entries: canvas.Entries = []
    for cause, own in sorted(boxes.items()):
        bars = PolyCollection(own, facecolors=COLOURS[cause], linewidths=0, label=CAUSES[cause].column)
        ax.add_collection(bars)
        if max(response.parts_us[cause] for response in shown) / 1e6 >= LEAST_SHOWN_SHARE * width_s:
            entries.append((bars, CAUSES[cause].words.removeprefix("the ")))
    if rows := [row for row, response in enumerate(shown) if response.aborted]:
        ends_s = [(shown[row].end_us - zero_us) / 1e6 for row in rows]
        entries.append((ax.plot(ends_s, rows, "x", color=INK, markersize=5, clip_on=False)[0], "aborted"))
    labels = [size(response.size_bytes) for response in shown]
    if len({response.connection.endpoints for response in shown}) > 1:
        labels = [f"{label}, port {each.connection.endpoints.dport}" for label, each in zip(labels, shown, strict=True)]
    ax.set_yticks(range(len(shown)), labels, fontsize=canvas.TINY_POINTS)
    ax.set(xlim=(0, 1.02 * width_s), ylim=(len(shown) - 0.3, -0.7))
    ax.set_xlabel(f"Time since {clock_time(zero_us)} UTC (s)")
    canvas.legend(ax, entries, NOTE)


def _stretches(response: Response) -> Iterator[tuple[int, float, float]]:
    """Yield the cause, the start and the end of each coloured part of a bar."""
    connection = response.connection
    for cause, spans in connection.paused.items():
        for from_us, until_us in _within(response, spans):
            yield cause, from_us, until_us
    busy_us = connection.split.busy_us[response.number]
    shares = (busy_us / max(1, busy_us.sum())).tolist()
    # A response with no pause is busy throughout, even if it overlaps another.
    has_pauses = connection.split.paused_us[response.number].any()
    whole = [[response.requested_us, response.end_us]]
    for from_us, until_us in _within(response, connection.busy) if has_pauses else whole:
        at_us = float(from_us)
        for cause, share in enumerate(shares):
            if share:
                yield cause, at_us, at_us + share * (until_us - from_us)
                at_us += share * (until_us - from_us)


def _within(response: Response, spans: Array) -> list[list[int]]:
    inside: list[list[int]] = spans[(spans[:, 0] >= response.requested_us) & (spans[:, 1] <= response.end_us)].tolist()
    return inside
