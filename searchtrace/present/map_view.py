"""A map of winners as text: who is fastest at each point of a grid, in what time, and with how many resends."""

from collections import Counter
from collections.abc import Callable, Sequence
from string import ascii_uppercase

from searchtrace.predict.prediction import MODEL_ERROR
from searchtrace.present.text import TextTable, View, counted, number
from searchtrace.study.maps import Entry, WinnerMap

TIES = f"A tie: within {MODEL_ERROR:.0%} of the fastest, or ahead of it by more in one paired run of ten."


def map_views(one: WinnerMap, what: str, facts: Sequence[str]) -> list[View]:
    """`what` was downloaded."""
    is_few = len(one.names) <= len(ascii_uppercase)
    marks = {name: ascii_uppercase[at] if is_few else str(at + 1) for at, name in enumerate(one.names)}

    def table(caption: str, text: Callable[[Sequence[Entry]], str]) -> TextTable:
        across, up = one.ticks()
        rows = [[y, *(text(cell) if cell else "-" for cell in row)] for y, row in zip(up, one.cells, strict=True)]
        return TextTable(caption, [" \\ ".join(reversed(list(one.axes))), *across], rows[::-1], 1)

    def who(cell: Sequence[Entry]) -> str:
        return "all" if one.all_tie(cell) else ("" if is_few else "+").join(marks[entry.name] for entry in cell)

    def resends(cell: Sequence[Entry]) -> str:
        counts = sorted(entry.resends for entry in cell)
        return "-".join(dict.fromkeys(f"{count:,}" for count in (counts[0], counts[-1])))

    key = "   ".join(f"{mark} {name}" for name, mark in marks.items())
    failed = Counter((entry.name, entry.prediction.reason) for entry in one.failures)
    notes = [f"{name} is left out at {counted(count, 'point')}: {why}" for (name, why), count in failed.items()]
    times = table("Its predicted time (s)", lambda cell: number(min(entry.time_s for entry in cell)))
    fastest = table(f"Predicted fastest for {what} (several in one place tie)", who)
    resent = table("Its predicted resends (in a tie, the fewest and the most)", resends)
    return [View(list(facts), fastest, [key, TIES, *notes]), View([], times), View([], resent)]
