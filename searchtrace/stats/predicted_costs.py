"""Each setting's predicted download time and resends, on the flows that all settings have in common."""

from collections import Counter

import numpy as np
import pandas as pd

from searchtrace.model.columns import Column

SETTING = ["algorithm", "params"]
RESENDS = ("predicted_resends", "predicted_resends_low", "predicted_resends_high")
CODE = Column("reason_code")  # No file holds it.
NEEDED = ("file", *SETTING, "status", "reason", "error", "predicted_s", *RESENDS)


def numbered(predictions: pd.DataFrame) -> pd.DataFrame:
    """With a `flow` column. Each setting has one row for each flow, in the same order."""
    rows = predictions.assign(params=predictions["params"].fillna(""))
    return rows.assign(flow=rows.groupby(SETTING).cumcount())


def on_common_flows(rows: pd.DataFrame) -> pd.DataFrame:
    """A setting that fails on a flow where another works is dropped itself, and takes no flow from the others."""
    rows = rows[(rows["status"] == "predicted").groupby(rows["flow"]).transform("any")]
    rows = rows[(rows["status"] != "error").groupby([rows[key] for key in SETTING]).transform("all")]
    return rows[(rows["status"] == "predicted").groupby(rows["flow"]).transform("all")]


def mean_costs(common: pd.DataFrame) -> pd.DataFrame:
    """The mean of times is geometric, so that a tenth saved counts the same on a short flow as on a long one."""
    table = (
        common.astype(dict.fromkeys(RESENDS, float))
        .assign(log_s=np.log(common["predicted_s"].to_numpy(float)))
        .groupby(SETTING, as_index=False)
        .agg(
            n_predicted=("flow", "size"),
            predicted_s_mean=("log_s", "mean"),
            **{f"{name}_mean": (name, "mean") for name in RESENDS},
        )
    )
    return table.assign(predicted_s_mean=np.exp(table["predicted_s_mean"]))


def left_out(rows: pd.DataFrame) -> Counter[str]:
    """Why flows are not among the common ones, with how many for each code, or else status, under its first reason."""
    rest = rows[~rows["flow"].isin(on_common_flows(rows)["flow"]) & (rows["status"] != "predicted")]
    rest = rest.drop_duplicates("flow")
    causes = rest["reason"].fillna(rest["error"]).fillna("no reason was given")
    kinds = rest.reindex(columns=[CODE.name])[CODE.name].astype(object).fillna(rest["status"])
    return Counter(causes.groupby(kinds).transform("first"))
