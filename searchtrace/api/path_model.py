"""A path as Python users make, read, change and give it."""

import os
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from searchtrace.model.trace import PathKind
from searchtrace.path.keys import keys_of, with_values
from searchtrace.path.mahimahi import mahimahi_path, mahimahi_text
from searchtrace.path.model import LossKind, PathFacts, Rival, SimulatedPath, to_simulate
from searchtrace.path.typed import is_typed, typed_path
from searchtrace.reading.sources.given import path_names

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class PathModel:
    """A path with one bottleneck. Rates and sizes count payload. None means that the flow did not show it.

    Make one from `mbps`, `rtt_ms`, a queue and any other key of `--path`; or with `from_mahimahi`.
    `Flow.path` gives one that was fitted. `dataclasses.replace` changes the keys of either kind.
    Where the rate varies, `mbps` is its mean, or the rate that the link climbed to.
    """

    mbps: float | None
    rtt_ms: float | None
    queue_bytes: float | None = None
    _: KW_ONLY
    queue_kb: float | None = None
    queue_pipes: float | None = None
    aqm: Literal["codel"] | None = None
    ecn: bool = False
    rtt_spread_ms: float = 0.0
    rate_spread: float = 0.0
    start_mbps: float | None = None
    doubling_s: float | None = None
    random_loss: float = 0.0
    policer_mbps: float | None = None
    policer_kb: float | None = None
    rival: Rival | None = None
    rivals: int = 1
    rival_lead_s: float = PathFacts.rival_lead_s
    receive_buffer_mb: float | None = None
    first_receive_window_kb: float | None = None
    # `dataclasses.replace` hands this on, so the keys that differ from it are those that the caller changed.
    _path: SimulatedPath = field(default=SimulatedPath(None, None), repr=False)

    def __post_init__(self) -> None:
        path = with_values(self._path, {key: getattr(self, key) for key in keys_of(self._path)})
        vars(self).update(keys_of(path), _path=path)

    @property
    def kind(self) -> PathKind:
        """The kind of rate: steady, varying, policed or unknown."""
        return self._path.kind

    @property
    def loss_kind(self) -> LossKind:
        """The cause of the first loss: overflow, early, policer, random, none or unknown."""
        return self._path.loss_kind

    @property
    def reason(self) -> str:
        """What in the flow led to this fit, in words."""
        return self._path.reason

    @property
    def proven_mbps(self) -> float | None:
        """The highest rate that the flow surely got."""
        return self._path.proven_mbps

    @property
    def mbps_at_least(self) -> float | None:
        """A lower bound on the rate."""
        return self._path.mbps_at_least

    @property
    def peak_queue_bytes(self) -> float | None:
        """The most that was seen queued."""
        return self._path.peak_queue_bytes

    @property
    def queue_at_least_bytes(self) -> float | None:
        """A lower bound on the queue's size."""
        return self._path.queue_at_least_bytes

    @property
    def policer_bytes(self) -> float | None:
        """The size of the policer's bucket, if the path has one."""
        return self._path.policer_bytes

    @property
    def series(self) -> "pd.DataFrame":
        """The rate over time: `time_s`, `rate_mbps` and `seen`. A row holds until the next."""
        import pandas as pd

        return pd.DataFrame(self._path.series_columns())

    @classmethod
    def from_mahimahi(
        cls, file: str | os.PathLike[str], *, rtt_ms: float, queue_bytes: float | None = None
    ) -> "PathModel":
        """Read a Mahimahi trace: a line for each chance to deliver one packet, with its time in milliseconds."""
        path = mahimahi_path(file)
        return cls(path.mbps, rtt_ms, queue_bytes, _path=path)

    def to_mahimahi(self, file: str | os.PathLike[str]) -> None:
        """Write the rate over time as a Mahimahi trace. It holds neither the delay nor the queue."""
        from searchtrace.reading.inputs.overwriting import protecting
        from searchtrace.system.atomic import check_writable, replacing

        check_writable(output := os.fspath(file))
        with protecting([self._path.trace_file], [output]), replacing(output) as out:
            out.writelines(piece.encode() for piece in mahimahi_text(self._path))


def public_path(facts: PathFacts) -> PathModel:
    path = to_simulate(facts)
    return PathModel(**keys_of(path), _path=path)


def path_if_typed(item: Any) -> Any:
    """Make a PathModel or its text into the path to simulate. Anything else stays as it is."""
    if isinstance(item, PathModel):
        return item._path
    return typed_path(item) if isinstance(item, str) and is_typed(item) else item


def with_names(items: Iterable[Any], noun: str = "path") -> list[Any]:
    """Give each path that was made by hand a name that tells it from the others."""
    return [
        replace(item, spelled=f"<{noun} {at}>") if isinstance(item, SimulatedPath) and not item.spelled else item
        for at, item in enumerate(items, 1)
    ]


def files_and_paths(given: Any, noun: str = "path") -> list[str | SimulatedPath]:
    items = map(path_if_typed, given if isinstance(given, Iterable) and not isinstance(given, str) else [given])
    return with_names((item if isinstance(item, SimulatedPath) else path_names([item])[0] for item in items), noun)
