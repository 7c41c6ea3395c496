"""--plot: one figure for each flow."""

import os

from searchtrace.cli.messages import tell
from searchtrace.evaluate.analysis import Analysis
from searchtrace.model.errors import UsageError

MOST_FIGURES = 20


class Pictures:
    def __init__(self, path: str | None, kind: str, time_s: str | None = None) -> None:
        self.path, self.kind, self._time_s = path, kind, time_s
        if path is None and time_s is not None:
            raise UsageError("--plot-time is the time range of a figure. Name its file with --plot.")
        self._analyses: list[Analysis] = []
        self._left_out = 0
        if path is not None:
            from searchtrace.api import figures

            figures.checked_range(kind, time_s)

    def offer(self, analysis: Analysis) -> None:
        if self.path is not None and analysis.fit:
            self._left_out += len(self._analyses) == MOST_FIGURES
            self._analyses = [*self._analyses, analysis][:MOST_FIGURES]

    def save(self) -> None:
        if self.path is None:
            return
        from searchtrace.api import figures
        from searchtrace.present.plots import canvas

        stem, suffix = os.path.splitext(self.path)
        drawn = self._analyses[:1] if self.kind == "mean-rtts" else self._analyses
        for analysis in drawn:  # Before any is written
            figures.checked_range(self.kind, self._time_s).span(analysis, 0)
        for number, analysis in enumerate(drawn, 1):
            figures.draw(self.kind, analysis, self._analyses, None, figure := canvas.blank_figure(), self._time_s)
            canvas.save(figure, path := f"{stem}-{number}{suffix}" if len(drawn) > 1 else self.path)
            tell(f"Wrote {path}" + f": {analysis.name} {analysis.trace.endpoints}" * (len(drawn) > 1))
        if self._left_out or not drawn:
            tell(f"Only the first {MOST_FIGURES} flows were used." if drawn else "No figure: nothing was replayed.")
