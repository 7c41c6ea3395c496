"""Rules paired on the same flows. A flow that cannot be paired is counted, with its cause."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from searchtrace.model.checks import check_seed
from searchtrace.model.columns import COMPARISON, PANDAS_TYPES, Row, rounded
from searchtrace.model.compared import AT_CHOKEPOINT, IN_TIME, OF_VERDICT, USUAL, VALUES, Value, checked_values
from searchtrace.model.errors import UsageError, suggest
from searchtrace.predict.prediction import MODEL_ERROR
from searchtrace.predict.ranges import RESENDS_ERROR
from searchtrace.stats.answers import (
    ANSWERED,
    column,
    is_in_time,
    is_judged,
    is_predicted,
    rests_on_unknown_queue,
    with_answers,
)
from searchtrace.stats.grouping import check_grouping, with_bands
from searchtrace.stats.intervals import CONFIDENCE, LEAST_PAIRS, TAIL, bootstrap, change_of
from searchtrace.stats.summary import (
    SAME_FLOW,
    has_pauses,
    in_groups,
    is_what_if,
    label_names,
    mixed_cases,
    require,
    rule_titles,
)

Names = Sequence[str]
RESENDS = "predicted_resends"
WITHIN_ERROR = "within-error"
NAMES_A_RULE = ("rule", "algorithm", "params")
CAUSES = {  # Each follows a rule's name.
    "loss-first": "did not exit before the loss",
    "censored": "did not exit before the sender did",
    "no-exit": "did not exit before the trace ended",
    "unfit": "met an unfit flow",
    "error": "gave an error",
    "declined": "could not be predicted",
}


class Compared(NamedTuple):
    table: pd.DataFrame
    censored: bool  # A flow was left out because its sender's own exit hid a rule's, and nothing was predicted.


def compare(runs: pd.DataFrame, rules: Names, values: Names, by: Names = (), seed: int = 0) -> Compared:
    """A row for each group, value and rule against the first. The groups' columns come first, in the order of `by`."""
    require(runs, ["file", "algorithm", "status"])
    kind = "predicted" if is_what_if(runs) else "replayed"
    names = check_pairable(check_grouping(by, label_names(runs), runs.columns))
    check_seed(seed)
    runs = runs.reset_index(drop=True)
    runs = runs.assign(rule=rule_titles(runs))
    baseline, *others = _chosen(rules, list(dict.fromkeys(runs["rule"])))
    wanted = checked_values(values, kind) or _usual_values(runs, kind)
    require(runs, [*map(_column_of, wanted), *_size_column(runs)])
    runs = runs[runs["rule"].isin([baseline, *others])]
    flows = _flow_numbers(runs)
    # A column such as `verdict` differs between rules. A flow then goes where its baseline's row does.
    if "size" in names and "size" not in runs and kind == "predicted" and _has_sizes(runs, flows):
        raise UsageError("Each flow was predicted at several sizes, which have their own rows. Leave out --by size.")
    homes = with_bands(runs, names).loc[(runs["rule"] != baseline).sort_values(kind="stable").index, names]
    homes = homes.set_index(flows[homes.index].to_numpy())
    own = {each.name for each in COMPARISON}
    headings = [f"by_{name}" if name in own else name for name in names]
    answers = runs if kind == "predicted" else with_answers(runs)
    rows = []
    for key, group in in_groups(homes[~homes.index.duplicated()], names):
        for name in wanted:
            # A value that no prediction gives, such as the window, is compared as it was replayed.
            of_group = (answers if _column_of(name) in ANSWERED else runs)[flows.isin(group.index)]
            for size_mb, of_size in _sizes(of_group, flows, VALUES[name]):
                sides = {rule: _side(of_size[of_size["rule"] == rule], flows, name) for rule in (baseline, *others)}
                if VALUES[name].by_size and size_mb in (None, of_group["size_mb"].max()) and RESENDS in runs:
                    for rule, side in sides.items():  # Resends are those of the largest size.
                        side["resends"] = _side(of_size[of_size["rule"] == rule], flows, RESENDS)["figure"]
                shared = {"value": name, "baseline": baseline, "size_mb": size_mb}
                shared |= dict(zip(headings, key, strict=True))
                rows += [
                    shared | {"rule": rule} | _paired(sides, rule, baseline, group.index, VALUES[name], seed)
                    for rule in others
                ]
    types = {each.name: PANDAS_TYPES[each.kind] for each in COMPARISON}
    table = pd.DataFrame(rows, columns=[*headings, *types]).astype(types)
    return Compared(table, any(row["censored"] for row in rows))


def _column_of(value: str) -> str:
    return "verdict" if value in OF_VERDICT else value


def _size_column(runs: pd.DataFrame) -> list[str]:
    return ["size_mb"] if is_what_if(runs) else []


def _usual_values(runs: pd.DataFrame, kind: str) -> list[str]:
    """No rule shortens the pauses between responses, so where there are any, the time without them comes first."""
    paused = kind == "predicted" and "predicted_busy_s" in runs and bool(has_pauses(runs).any())
    usual = ["predicted_busy_s", *USUAL[kind]] if paused else USUAL[kind]
    has_queues = column(with_answers(runs), "exit_queue_ms").notna().any()  # Older rows have none.
    return [name for name in usual if name != "exit_queue_ms" or has_queues]


def check_pairable(by: list[str]) -> list[str]:
    if named := [name for name in by if name in NAMES_A_RULE]:
        raise UsageError(f"Each rule has its own rows already, so there is no need to group by {named[0]}.")
    return by


def _chosen(rules: Names, present: list[str]) -> list[str]:
    chosen = list(dict.fromkeys(rules or present))
    for rule in chosen:
        if rule not in present:
            raise UsageError(f"The rows hold no rule '{rule}'. {suggest(rule, present)}")
    return check_enough(chosen)


def check_enough(rules: list[str]) -> list[str]:
    if len(rules) < 2:
        raise UsageError(
            f"A comparison needs two different rules or more, and has {''.join(rules) or 'none'} alone. "
            "Name the baseline first, as in -a hystart -a search."
        )
    return rules


def _flow_numbers(runs: pd.DataFrame) -> "pd.Series[int]":
    """A label counts only where it tells two runs of a flow apart. Any other may be the user's note on one rule."""
    same = [name for name in SAME_FLOW if name in runs] + (mixed_cases(runs) if is_what_if(runs) else [])
    repeats = runs.groupby([*same, "rule", *_size_column(runs)], dropna=False)
    return runs.groupby(same + [n for n in label_names(runs) if repeats[n].nunique().max() > 1], dropna=False).ngroup()


def _has_sizes(rows: pd.DataFrame, flows: "pd.Series[int]") -> bool:
    return bool(rows["size_mb"].groupby(flows).nunique().max() > 1)


def _sizes(rows: pd.DataFrame, flows: "pd.Series[int]", value: Value) -> Iterator[tuple[float | None, pd.DataFrame]]:
    """Each download size by itself, unless each flow was predicted at its own."""
    if value.kind != "predicted":
        yield None, rows
        return
    sizes = sorted(rows["size_mb"].dropna().unique())
    if not _has_sizes(rows, flows):
        yield (sizes[0] if len(sizes) == 1 else None), rows
        return
    for size_mb in sizes if value.by_size else sizes[-1:]:
        yield size_mb, rows[(rows["size_mb"] == size_mb) | rows["size_mb"].isna()]


def _side(rows: pd.DataFrame, flows: "pd.Series[int]", name: str) -> pd.DataFrame:
    """One rule's figure for each flow, or else why it has none."""
    causes = CAUSES
    if name in OF_VERDICT:
        causes = CAUSES | {"loss-first": "had changed the sender before the loss"}  # Or else it is simply late.
        hits = rows["verdict"].isin(["at-chokepoint"]) if name == AT_CHOKEPOINT else is_in_time(rows)
        figure = pd.Series(hits, rows.index, float).where(is_judged(rows))
    else:
        figure = column(rows, name)
    why = rows["status"].astype(object).map(causes).astype(object).fillna(VALUES[name].why_empty)
    if name == IN_TIME:
        unsure = rests_on_unknown_queue(rows)
        figure, why = figure.mask(unsure), why.mask(unsure, "needs more queue than the flow showed")
    side = pd.DataFrame(
        {
            "flow": flows[rows.index],
            "figure": figure.astype(float),
            "why": why,
            "inexact": rows["exact"].astype("boolean").eq(False).fillna(False) if "exact" in rows else False,
            "predicted": VALUES[name].kind == "predicted" or is_predicted(rows, _column_of(name)),
        }
    ).drop_duplicates(["flow", "figure"])
    side.loc[side.duplicated("flow", keep=False), ["figure", "why"]] = np.nan, "had rows that disagree"
    return side.drop_duplicates("flow").set_index("flow")


def _paired(
    sides: dict[str, pd.DataFrame], rule: str, baseline: str, flows: "pd.Index[Any]", value: Value, seed: int
) -> Row:
    ours, theirs = (sides[name].reindex(flows) for name in (rule, baseline))
    paired = ours["figure"].notna() & theirs["figure"].notna()
    own, base = ours["figure"][paired].to_numpy(float), theirs["figure"][paired].to_numpy(float)
    differences = own - base
    own_predicted, base_predicted = (side["predicted"][paired].to_numpy(bool) for side in (ours, theirs))
    predicted_pairs = int((own_predicted | base_predicted).sum())
    row: Row = {
        "kind": "mixed" if value.kind == "replayed" and predicted_pairs else value.kind,
        "predicted_pairs": predicted_pairs,
        "rule_n_predicted": int(own_predicted.sum()),
        "baseline_n_predicted": int(base_predicted.sum()),
        "pairs": len(own),
        "left_out": len(flows) - len(own),
        "left_out_why": _why_left_out({baseline: theirs[~paired], rule: ours[~paired]}),
        "inexact_pairs": int((ours["inexact"][paired].astype(bool) | theirs["inexact"][paired].astype(bool)).sum()),
        "censored": CAUSES["censored"] in set(theirs["why"].where(theirs["figure"].isna(), ours["why"])[~paired]),
        "better": value.better,
        "higher": int((differences > 0).sum()),
        "lower": int((differences < 0).sum()),
        "ties": int((differences == 0).sum()),
    }
    if value.better:
        gains = differences if value.better == "higher" else -differences
        row |= {"wins": int((gains > 0).sum()), "losses": int((gains < 0).sum())}
    if len(own):
        medians = {"median_difference": differences, "rule_median": own, "baseline_median": base}
        if value.name not in OF_VERDICT and (base > 0).all():
            medians["median_change"] = own / base - 1
        row |= {name: rounded(float(np.median(figures))) for name, figures in medians.items()}
        row |= {"rule_mean": rounded(float(own.mean())), "baseline_mean": rounded(float(base.mean()))}
        if value.name not in OF_VERDICT:
            row |= {
                f"{side}_p95": rounded(float(np.quantile(of, TAIL))) for side, of in (("rule", own), ("baseline", base))
            }
        if value.adds_up:
            row |= _totals(own, base)
        if "resends" in ours:
            for side, of in (("rule", ours), ("baseline", theirs)):
                row[f"{side}_resends"] = of["resends"][paired].sum(skipna=False)
    if len(own) < LEAST_PAIRS:
        return row | {"note": f"too few pairs for an interval, which needs {LEAST_PAIRS}"}
    row |= _uncertainty(np.sort(differences), row["higher"], row["lower"], seed)
    conclusion = _conclusion(row)
    if value.kind == "predicted" and conclusion not in ("same", "unclear", "mixed"):
        error = RESENDS_ERROR if value.name == RESENDS else MODEL_ERROR
        if abs(differences.sum()) < error * base.sum():  # A model can be a little wrong in the same way on every flow.
            return row | {"conclusion": WITHIN_ERROR, "note": f"the change is within the model's error of {error:.0%}"}
    return row | {"conclusion": conclusion}


def _totals(own: Any, base: Any) -> Row:
    row: Row = {"rule_total": rounded(float(own.sum())), "baseline_total": rounded(float(base.sum()))}
    if base.sum() > 0:
        row["total_change"] = rounded(float(own.sum() / base.sum() - 1))
        # Ties say nothing of how large a change can be, nor zeros of what it is a share of.
        if min(np.count_nonzero(own != base), np.count_nonzero(base)) >= LEAST_PAIRS:
            _, low, high = change_of((own - base)[:, None], base).of(0)
            row |= {"total_change_low": rounded(max(low, -1)), "total_change_high": rounded(high)}
    return row


def _conclusion(row: Row) -> str:
    """Never by the median, which is 0 wherever most flows tie."""
    if not row["higher"] + row["lower"]:
        return "same"
    shown = {"higher" if row["higher"] > row["lower"] else "lower"} if row["p_value"] < 1 - CONFIDENCE else set()
    shown |= {"higher"} if row.get("total_change_low", 0) > 0 else set()
    shown |= {"lower"} if row.get("total_change_high", 0) < 0 else set()
    if len(shown) != 1:
        return "mixed" if shown else "unclear"
    way = shown.pop()
    return way if not row["better"] else "better" if way == row["better"] else "worse"


def _why_left_out(sides: dict[str, pd.DataFrame]) -> str | None:
    """Each flow counts once, under the baseline's cause if it has one: "3 where search gave an error; 1 where..."."""
    causes = []
    whys = [side["why"].astype(object).fillna("had no row").where(side["figure"].isna(), "") for side in sides.values()]
    for pair in zip(*whys, strict=True):
        first = next(f"{rule} {why}" for rule, why in zip(sides, pair, strict=True) if why)
        causes.append(f"both {pair[0]}" if pair[0] == pair[1] else first)
    counts = pd.Series(causes, dtype=object).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return "; ".join(f"{count} where {cause}" for cause, count in counts.items()) or None


def _uncertainty(differences: Any, higher: int, lower: int, seed: int) -> Row:
    from scipy import stats

    low, high = bootstrap(differences, np.median, seed)
    # A bootstrap of few pairs is too narrow: that of seven holds the true median only 7 times in 8.
    exact = stats.quantile_test(differences).confidence_interval(CONFIDENCE)
    return {
        "difference_low": rounded(float(min(low, exact.low))),
        "difference_high": rounded(float(max(high, exact.high))),
        "p_value": rounded(float(stats.binomtest(higher, higher + lower).pvalue)) if higher + lower else 1.0,
    }
