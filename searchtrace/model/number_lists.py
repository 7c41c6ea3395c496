"""Lists of numbers as people type them: sizes, capacities and the values of a grid.

The commands and the Python functions take the same text, so both read it here.
"""

import re

from searchtrace.model.errors import UsageError

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def list_items(text: str, subject: str, may_hold_zero: bool = False) -> list[str]:
    """Split a list at its commas. A list of numbers alone may also be split at semicolons and spaces.

    A comma that could be a decimal or a thousands mark is refused, with a message that begins with `subject`.
    """
    items = re.findall(r"[^,;\s]+", text)
    if not all(re.fullmatch(NUMBER, item) for item in items):
        return [item.strip() for item in text.split(",") if item.strip()]
    if re.search(r"\d,\d", text):
        has_other_separator = re.search(r";\s*\d|\d\s+\d|,\s+\d+,\d", text)  # As in 1,5;2,5
        has_leading_zero = re.search(r"\d,0\d", text)  # As in 1,000 or 0,05
        has_stray_zero = items.count("0") > (1 if may_hold_zero else 0)  # As in 0,2,0,3
        if has_other_separator or has_leading_zero or has_stray_zero:
            raise UsageError(f"{subject} is ambiguous. Use commas only between values, as in 0.5,20,1000.")
    return items


def without_unit(text: str, unit: str) -> str:
    """Remove a unit from behind each number. The unit is a regular expression, and its case does not matter."""
    return re.sub(rf"(?<=\d)\s*(?:{unit})(?=\s*(?:[,;\s]|$))", "", text, flags=re.IGNORECASE)


def listed_numbers(text: str, subject: str, unit: str) -> list[float | str]:
    """Read a list of numbers above zero. An item that is no number stays text, so that a refusal can name it."""
    items = list_items(without_unit(text, unit), subject)
    return [float(item) if re.fullmatch(NUMBER, item) else item for item in items]
