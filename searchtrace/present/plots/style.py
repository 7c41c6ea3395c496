"""One colour, marker and dash for each rule. Marker and dash tell them apart in grey."""

import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

# Okabe and Ito's colours, which colour-blind readers can tell apart
BLUE, SKY, RED, ORANGE, GREEN, PINK = "#0072B2", "#56B4E9", "#D55E00", "#E69F00", "#009E73", "#CC79A7"
VIOLET = "#6A3D9A"
INK, GREY, PALE = "#222222", "#777777", "#E4E4E4"
DASHES: tuple[Any, ...] = (
    "-",
    (0, (4, 1.5)),
    (0, (5, 1.2, 1, 1.2)),
    (0, (1, 1)),
    (0, (4, 1, 1, 1, 1, 1)),
    (0, (8, 2)),
)


class Look(NamedTuple):
    colour: str
    marker: str
    dash: Any

    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "linestyle": self.dash, "linewidth": 1.2}

    def points(self, size: float = 4.5, hollow: bool = False) -> dict[str, Any]:
        face = "white" if hollow else self.colour
        return {
            "marker": self.marker,
            "markersize": size,
            "markerfacecolor": face,
            "markeredgecolor": self.colour,
        }

    def predicted_points(self, size: float = 6) -> dict[str, Any]:
        """Half filled: between a replay's filled markers and the hollow ones of what was measured."""
        return self.points(size) | {"fillstyle": "left", "markerfacecoloralt": "white", "markeredgewidth": 0.7}


BUILT_IN = {
    "none": Look(GREY, ".", DASHES[5]),
    "search": Look(BLUE, "o", DASHES[0]),
    "hystart": Look(RED, "s", DASHES[1]),
    "hystart++": Look(GREEN, "^", DASHES[2]),
    "best": Look(PINK, "D", DASHES[3]),
    "search-2.0-module": Look(SKY, "p", DASHES[1]),
    "search-3.0": Look(BLUE, "h", DASHES[2]),
    "search-3.1": Look(SKY, "<", DASHES[4]),
    "search-4.1": Look(BLUE, ">", DASHES[5]),
    "search-freebsd": Look(SKY, "*", DASHES[3]),
    "hystart-4.19": Look(ORANGE, "v", DASHES[0]),
    "hystart-5.10": Look(RED, "P", DASHES[4]),
    "hystart-6.1": Look(ORANGE, "X", DASHES[5]),
    "best-slides": Look(PINK, "d", DASHES[5]),
    "bbr": Look(VIOLET, "8", DASHES[4]),
    "bbr-3": Look(VIOLET, "H", DASHES[3]),
}
# None of these shares a colour with the default four.
OTHER_COLOURS = ("#332288", "#999933", "#882255", "#556677", "#663300", "#AA4499", "#117733")
OTHER_MARKERS = "vP<X>*hpd"
OTHERS = [Look(OTHER_COLOURS[i % 7], OTHER_MARKERS[i % 9], DASHES[(i + 4) % 6]) for i in range(63)]
# What senders really did is drawn in another set, with hollow markers.
MEASURED_COLOURS = (INK, "#A6761D", "#7570B3", GREY, "#66A61E", "#882255")
MEASURED_MARKERS = "os^DvP"
VERDICTS = {
    "early": (ORANGE, "////"),
    "at-chokepoint": ("#004488", ""),
    "late": ("#BB5566", "xxxx"),
}


def rule_looks(titles: Iterable[str]) -> dict[str, Look]:
    """Any other rule's look follows from its title, unless a rule in the same figure has that colour."""
    looks = {title: BUILT_IN.get(title, OTHERS[0]) for title in titles}
    taken: set[str] = set()
    for title in sorted(looks.keys() - BUILT_IN.keys()):
        first = zlib.crc32(title.encode(errors="replace"))
        choices = [OTHERS[(first + step) % len(OTHERS)] for step in range(len(OTHER_COLOURS))]
        looks[title] = next((look for look in choices if look.colour not in taken), choices[0])
        taken.add(looks[title].colour)
    return looks


def measured_look(at: int) -> Look:
    return Look(MEASURED_COLOURS[at % 6], MEASURED_MARKERS[at % 6], DASHES[(at + at // 6) % 6])
