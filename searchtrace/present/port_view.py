"""The comparison of a port's tests with ours, for people to read."""

from searchtrace.evaluate.port_comparison import Comparison
from searchtrace.present.explanation import NotedTests, cell_text
from searchtrace.present.text import aligned, counted, listed, printable
from searchtrace.reading.inputs.port_table import PortTable


def port_text(tests: NotedTests, port: PortTable, found: Comparison) -> str:
    if found.agrees:
        count = "The only test agrees" if found.agreed == 1 else f"All {found.agreed:,} tests agree"
        parts = [[tests.heading], [f"{count} with {port.name}, in {listed(port.columns)}.", *_unchecked(tests, port)]]
    else:
        parts = [[tests.heading], _difference(port, found), _both_sides(tests, port, found)]
    if port.unknown_columns:
        parts.append([f"Not compared, because we have no such column here: {listed(port.unknown_columns)}."])
    return "\n\n".join("\n".join(map(printable, part)) for part in parts)


def _unchecked(tests: NotedTests, port: PortTable) -> list[str]:
    absent = [column.name for column in tests.columns if column.name not in (*port.columns, "not_tested")]
    return [f"Not compared, because the file has no such column: {listed(absent)}."] if absent else []


def _difference(port: PortTable, found: Comparison) -> list[str]:
    ours, theirs = found.ours, found.theirs
    if ours is None:
        assert theirs
        what = f"Our tests have ended, but {port.name} goes on at line {theirs.line:,}."
    elif theirs is None:
        what = f"{port.name} has no {'more ' if found.agreed else ''}tests, but we made this one."
    else:
        what = f"Line {theirs.line:,} of {port.name} differs from ours in {listed(found.differing_columns)}."
    where = "" if ours is None else f", at frame {ours['frame']} ({ours['time_s']:.6f} s)"
    lines = [f"Test {found.agreed + 1:,} is the first that differs{where}.", what]
    if not found.same_ack:
        lines.append("The two are on different ACKs, so one side made a test that the other did not.")
    if found.left_out:
        lines.append(f"That count leaves out {counted(found.left_out, 'ACK')} on which we could make no test.")
    return lines


def _both_sides(tests: NotedTests, port: PortTable, found: Comparison) -> list[str]:
    cells = [["", "ours", "the port's", ""]]
    for name in dict.fromkeys([*(column.name for column in tests.columns), *port.columns]):
        ours = "" if found.ours is None else cell_text(name, found.ours.get(name))
        theirs = printable(found.theirs.cells[name].text) if found.theirs and name in port.columns else ""
        if ours or theirs:
            cells.append([printable(name), ours, theirs, "differs" if name in found.differing_columns else ""])
    return aligned(cells, [False, True, True, False])
