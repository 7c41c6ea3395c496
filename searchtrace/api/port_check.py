"""Whether a port, which is someone's own code for a rule, made the same tests as ours."""

import io
from typing import Any

from searchtrace.evaluate.port_comparison import compare_tests, is_test
from searchtrace.model.errors import UnfitError
from searchtrace.present.explanation import NotedTests
from searchtrace.present.port_view import port_text
from searchtrace.reading.inputs.port_table import read_port_table
from searchtrace.reading.sources.given import source_for


class PortCheck:
    """A port's tests against ours. It shows the first that differs, and is true only if all agree."""

    def __init__(self, tests: NotedTests, port: Any) -> None:
        if not any(map(is_test, tests.rows)):
            raise UnfitError(f"{tests.heading}: the rule noted no test to compare. Use a longer slow start.")
        if hasattr(port, "to_csv"):
            port = io.BytesIO(port.to_csv(index=False).encode())
            port.name = "the DataFrame"
        # A port can say that it made no test even on a flow where we never had to.
        names = list(dict.fromkeys([*(column.name for column in tests.columns), "not_tested"]))
        # One row more than ours is enough to show that the port has too many.
        table = read_port_table(source_for(port), names, len(tests.rows) + 1)
        self._found = compare_tests(tests.rows, table)
        self._text = port_text(tests, table, self._found)

    @property
    def agrees(self) -> bool:
        """Whether both sides made the same tests, with the same values in every column that they share."""
        return self._found.agrees

    @property
    def agreed(self) -> int:
        """How many of the port's rows agree, before the first that differs."""
        return self._found.agreed

    @property
    def frame(self) -> int | None:
        """The frame of the first of our tests that the port does not match, if there is one."""
        return None if self._found.ours is None else int(self._found.ours["frame"])

    @property
    def columns(self) -> list[str]:
        """The columns that differ in that test. There are none if one side has run out of tests."""
        return list(self._found.differing_columns)

    def __bool__(self) -> bool:
        return self.agrees

    def __repr__(self) -> str:
        return self._text
