"""Shares a client's waiting time out among its responses, so that sums over responses count each moment once."""

import numpy as np
import pandas as pd

from searchtrace.model.arrays import Array


def with_own_shares(responses: pd.DataFrame) -> pd.DataFrame:
    """Replace each response's `spans_us` by its `own_share`, which is the part of its busy time that counts.

    A moment in which several of a client's responses have data unacknowledged is split evenly among them. Only
    responses of one file can overlap, since the clocks of different files need not agree.
    """
    shares, spans_us = np.ones(len(responses)), responses["spans_us"].to_numpy()
    places = np.flatnonzero(responses["spans_us"].notna())
    for among in responses.iloc[places].groupby(["file", "dst"]).indices.values():
        if len(among) > 1:
            shares[places[among]] = _own_shares([np.reshape(each, (-1, 2)) for each in spans_us[places[among]]])
    return responses.drop(columns="spans_us").assign(own_share=shares)


def _own_shares(spans_us: list[Array]) -> Array:
    """Take one client's spans, with an array for each response."""
    owner = np.repeat(np.arange(len(spans_us)), [len(each) for each in spans_us])
    edges_us, places = np.unique(np.concatenate(spans_us).ravel(), return_inverse=True)
    starts, ends = places.reshape(-1, 2).T
    open_count = (np.bincount(starts, minlength=len(edges_us)) - np.bincount(ends, minlength=len(edges_us))).cumsum()
    # A response that was open all along would have been given this much time by each edge.
    given_us = np.append(0, (np.diff(edges_us) / np.maximum(open_count[:-1], 1)).cumsum())
    own_us = np.bincount(owner, given_us[ends] - given_us[starts])
    busy_us = np.bincount(owner, edges_us[ends] - edges_us[starts])
    shares: Array = np.divide(own_us, busy_us, out=np.ones(len(spans_us)), where=busy_us > 0)
    return shares
