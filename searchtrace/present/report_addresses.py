"""Puts networks in place of whole addresses, because a report or a flow's page is what people share."""

import copy
import ipaddress
import re
from collections import Counter
from dataclasses import is_dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from searchtrace.stats.grouping import prefix_of

if TYPE_CHECKING:
    import pandas as pd

Value = TypeVar("Value")
ONE_HOST = r"(?:/(?:32|128)(?![\w./]))?"  # A prefix this long is an address too.
IPV4 = re.compile(rf"(?<!\d)(\d{{1,3}}(?:\.\d{{1,3}}){{3}})(?!\d){ONE_HOST}")
IPV6 = re.compile(
    rf"(?<![0-9a-z])((?:[0-9a-f]{{0,4}}:){{2,7}}(?:[0-9a-f]{{1,4}}|:))(?![0-9a-z]){ONE_HOST}", re.IGNORECASE
)
FOLDER_END = re.compile(r"/(?!\d+ host \d)")  # Any slash but that of a hidden address


class Addresses:
    """Each address becomes its network and a number, as in `192.0.2.0/24 host 1`, so that flows stay apart.

    The data is changed before anything is drawn from it. That covers the page, its figures and their files alike,
    and also addresses in the names of files, in labels and in errors.
    """

    def __init__(self, whole: bool) -> None:
        self._whole = whole
        self._names: dict[str, str] = {}
        self._hosts = Counter[str]()
        self._originals: dict[str, str] = {}

    def shown(self, value: Value) -> Value:
        """Copy some text, a table or any record of them, as the report may show it."""
        shown: Value = value if self._whole else self._hidden(value)
        return shown

    def original(self, value: Any) -> Any:
        return self._originals.get(value, value) if isinstance(value, str) else value

    def _hidden(self, value: Any) -> Any:
        if isinstance(value, str):
            hidden = IPV6.sub(self._name, IPV4.sub(self._name, value))
            if hidden == value:
                return value
            self._originals[hidden] = value
            return hidden
        if hasattr(value, "select_dtypes"):  # A DataFrame. The interactive page has none, and need not load pandas.
            return self._hidden_table(value)
        if isinstance(value, dict):
            return {self._hidden(key): self._hidden(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return getattr(value, "_make", type(value))(map(self._hidden, value))
        if is_dataclass(value):
            value = copy.copy(value)
            vars(value).update(self._hidden(vars(value)))
        return value

    def _hidden_table(self, table: "pd.DataFrame") -> "pd.DataFrame":
        import pandas as pd

        table = table.copy()
        for name, cells in table.select_dtypes(exclude=["number", "bool"]).items():
            hidden = {text: self._hidden(text) for text in dict.fromkeys(c for c in cells if isinstance(c, str))}
            if any(text != new for text, new in hidden.items()):
                changed = [hidden[cell] if isinstance(cell, str) else cell for cell in cells]
                table[name] = pd.Series(changed, table.index, object if cells.dtype == "category" else cells.dtype)
        return table

    def _name(self, found: re.Match[str]) -> str:
        text = found[1]
        if "." in text:  # Some tools pad each number with zeros in the names of their files.
            text = ".".join(str(int(number)) for number in text.split("."))
        if (network := prefix_of(text)) is None:
            return found[0]
        address = ipaddress.ip_address(text)
        is_network = network.startswith(f"{address}/") and found.string[found.end() :].startswith("/")
        # What begins with :: is the start of an IPv4 address in IPv6's form, or else names no client.
        if is_network or address.is_loopback or text.startswith("::"):
            return found[0]
        if str(address) not in self._names:
            self._hosts[network] += 1
            self._names[str(address)] = f"{network} host {self._hosts[network]}"
        return self._names[str(address)]
