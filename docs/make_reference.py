"""Prints docs/reference.md from the declarations in the code. `make docs` runs it."""

import inspect

from searchtrace.model import columns, limits
from searchtrace.model.ack import ACK_FIELDS
from searchtrace.model.notices import CODES

TABLES = {
    "Result rows: `analyze`, `batch`, `sweep`": columns.RESULT,
    "`flows`": columns.FLOWS,
    "`flows --responses`": columns.RESPONSES,
    "`flows --clients`": columns.CLIENTS,
    "`acks`": columns.ACKS,
    "`path`": columns.PATH,
    "`path --series`": columns.RATES,
    "`spectrum`": columns.SPECTRUM,
    "`summarize`": columns.SUMMARY,
    "`compare`": columns.COMPARISON,
    "`compare --after`": columns.BEFORE_AFTER,
    "`download_times`": columns.DOWNLOADS,
    "`whatif`": columns.WHATIF,
    "`advise`": columns.ADVICE,
    "`sweep` by download or resends, after the columns of `whatif`": columns.TRIAL,
    "`summarize`, of what-if rows": columns.WHATIF_SUMMARY,
}


def table(heading: str, names: list[str], rows: list[tuple[str, ...]]) -> None:
    print(f"\n## {heading}\n\n| {' | '.join(names)} |\n|{'---|' * len(names)}")
    for name, *cells in rows:
        print(f"| `{name}` | {' | '.join(cells)} |")


def limit(line: str) -> tuple[str, ...]:
    """From its line in limits.py, which must end in a comment."""
    code, meaning = line.split("  # ")
    name = code.split()[0]
    value = getattr(limits, name)
    return name, f"{value >> 20:,} MiB" if value % 2**20 == 0 else f"{value:,}", meaning


print("# Columns, warnings and limits\n\n<!-- Written by `make docs` from the declarations in the code. -->\n")
print("Empty means unknown, never 0. Times count from time zero. Mb/s is 10^6 bit/s and MB is 10^6 bytes.")
print("Labels follow `file`, and a sweep adds `grid_NAME` for each parameter that it varies.")
for title, declared in TABLES.items():
    table(title, ["Column", "Unit", "Meaning"], [(column.name, column.unit, column.meaning) for column in declared])
table("Warnings", ["Code", "Meaning", "Remedy"], [(code, *texts) for code, texts in CODES.items()])
table("Fields of an `Ack`", ["Field", "Meaning"], [(name, about.meaning) for name, about in ACK_FIELDS.items()])
table("Limits", ["Limit", "Value", "Of"], [limit(x) for x in inspect.getsource(limits).splitlines() if x[:1].isupper()])
