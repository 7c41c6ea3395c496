"""Groups that mix senders. One that left slow start by itself hides every later exit, and the others do not."""

from collections.abc import Sequence

import pandas as pd

from searchtrace.stats.answers import with_answers
from searchtrace.stats.grouping import with_bands
from searchtrace.stats.summary import has_result, in_groups

NAMED_GROUPS = 3


def pooling_remarks(runs: pd.DataFrame, by: Sequence[str]) -> list[str]:
    """A warning, if some group's shares and medians depend on which senders it happens to hold."""
    if "sender_rule" not in runs or "sender_rule" in by:
        return []
    mixed = []
    for key, rows in in_groups(with_bands(with_answers(runs), by)[has_result(runs)], by):
        senders = [text.split(";") for text in rows["sender_rule"].dropna().unique()]
        # Several rules can explain one sender, and an unknown one may be any. But one that censors is not `none`.
        differ = rows["sender_rule"].astype("string").nunique(dropna=False) > 1 and not set.intersection(
            *map(set, senders)
        ) - {"none"}
        if differ and (rows["status"] == "censored").any():
            names = ", ".join(sorted({found[0] for found in senders}) + ["unknown"] * int(rows["sender_rule"].hasnans))
            mixed.append(f"{' / '.join(key) or 'these flows'} ({names})")
    if not mixed:
        return []
    more = f" and {len(mixed) - NAMED_GROUPS:,} more" * (len(mixed) > NAMED_GROUPS)
    return [
        f"Different senders are pooled in {', '.join(mixed[:NAMED_GROUPS])}{more}. One that left slow start by itself "
        "hides every later exit that is not predicted, which favours rules that exit soon. Group by sender_rule too."
    ]
