"""Prints docs/reference.md from the declarations in the code. `make docs` runs it."""

from searchtrace.model import columns
from searchtrace.model.ack import ACK_FIELDS
from searchtrace.model.notices import CODES

TABLES = {
    "Result rows: `analyze`, `batch`, `sweep`": columns.RESULT,
    "`flows`": columns.FLOWS,
    "`flows --responses`": columns.RESPONSES,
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
    "`sweep`, in closed loop": columns.TUNING,
    "`summarize`, of what-if rows": columns.WHATIF_SUMMARY,
}


def table(heading: str, names: list[str], rows: list[tuple[str, ...]]) -> None:
    print(f"\n## {heading}\n\n| {' | '.join(names)} |\n|{'---|' * len(names)}")
    for name, *cells in rows:
        print(f"| `{name}` | {' | '.join(cells)} |")


print("# Columns and warnings\n\n<!-- Written by `make docs` from the declarations in the code. -->\n")
print("Empty means unknown, never 0. Times count from time zero. Mb/s is 10^6 bit/s and MB is 10^6 bytes.")
print("Labels follow `file`, and a sweep adds `grid_NAME` for each parameter that it varies.")
for title, declared in TABLES.items():
    table(title, ["Column", "Unit", "Meaning"], [(column.name, column.unit, column.meaning) for column in declared])
table("Warnings", ["Code", "Meaning", "Remedy"], [(code, *texts) for code, texts in CODES.items()])
table("Fields of an `Ack`", ["Field", "Meaning"], [(name, about.meaning) for name, about in ACK_FIELDS.items()])
