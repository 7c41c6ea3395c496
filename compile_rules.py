"""How the source of the rules' compiled twins differs from the rules' own. compile_core.py applies it."""

import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

# A rule's twin is given its parameters, so it is no dataclass. And it has nothing of what serves users' own classes.
TWIN_LACKS = re.compile(r"^@dataclass$| = tunable\(.*\)$", re.MULTILINE)
TWIN_HOSTED = "from searchtrace.rules.signals import RuleSignals\nclass Hosted:\n    _host: RuleSignals\n"
# A twin's Ack holds its numbers as C does, so it costs a tenth as much to make.
TWIN_MAKING = """
from typing import Any, cast
from librt import strings
from searchtrace.model.ack import Ack
from searchtrace.model.vectors import ints
def ack_from(fields: tuple[Any, ...]) -> Ack:
    ack = Ack()
    {from_fields}
    return ack
def acks_from(rows: Any, derived: dict[str, Any]) -> list[Ack]:
    data: bytes = rows.tobytes()
    {derived}
    acks = []
    for i in range(len(data) // {row_bytes}):
        ack, at = Ack(), i * {row_bytes}
        {from_row}
        acks.append(ack)
    return acks
"""
ORDER = {"little": "le", "big": "be"}[sys.byteorder]
# How a field is stored: its size, and the function that reads it
STORED = {"i8": (8, f"read_i64_{ORDER}"), "i4": (4, f"read_i32_{ORDER}"), "?": (1, "read_i8")}


def stand_ins(package: Path) -> dict[str, str]:
    """The modules that the rules' twins have in another form."""
    with patch.dict(sys.modules, numpy=SimpleNamespace(dtype=dict)):  # A build has no NumPy.
        declared = runpy.run_path(str(package / "model/ack.py"))
    kinds = {name: hint.__origin__ for name, hint in declared["Ack"].__annotations__.items()}
    reads, row_bytes = {name: f"{name}[i]" for name in kinds}, 0
    for name, stored_as in declared["ACK_ROW"].items():
        size, read = STORED[stored_as]
        reads[name], row_bytes = f"strings.{read}(data, at + {row_bytes})", row_bytes + size

    def assign(values: dict[str, str]) -> str:
        return "; ".join(f"ack.{name} = int({values[name]}){' != 0' * (kind is bool)}" for name, kind in kinds.items())

    making = TWIN_MAKING.format(
        from_fields=assign({name: f"cast(int, fields[{at}])" for at, name in enumerate(kinds)}),
        derived="; ".join(f"{name} = ints(derived['{name}'])" for name in kinds if name not in declared["ACK_ROW"]),
        from_row=assign(reads),
        row_bytes=row_bytes,
    )
    ack = "class Ack:\n" + "".join(f"    {name}: {kind.__name__} = {kind()}\n" for name, kind in kinds.items())
    return {"rules/hosted.py": TWIN_HOSTED, "rules/making.py": making, "model/ack.py": ack}
