"""The figures of a run, in the form that its JSON file has: a list of rows. Times are in seconds."""

from typing import Literal, NotRequired, TypedDict

# An application's peers are one group. The yardstick's are those that use OpenCL, and the others.
Group = Literal["peers", "opencl", "other"]
GROUPS: dict[Group, str] = {"peers": "peer", "opencl": "OpenCL peer", "other": "other peer"}


class Row(TypedDict):
    name: str
    ours: float  # cltailor's median.
    first: NotRequired[float]  # Its first call, with empty caches.
    warm: NotRequired[float]  # The first call of a later process, from the build cache.
    floor: NotRequired[float]  # A copy of as many bytes.
    peers: NotRequired[dict[str, float]]
    opencl: NotRequired[dict[str, float]]
    other: NotRequired[dict[str, float]]
    peers_first: NotRequired[dict[str, float]]
    absent: NotRequired[dict[str, str]]  # Why each of these peers has no time.


def best_peer(row: Row, group: Group) -> str:
    return min(row[group], key=row[group].__getitem__)


def gains(rows: list[Row], group: Group) -> dict[str, float]:
    """The best peer's time over cltailor's, for each workload that has a peer in the group."""
    return {row["name"]: min(row[group].values()) / row["ours"] for row in rows if row.get(group)}


def groups_of(rows: list[Row]) -> list[Group]:
    return [group for group in GROUPS if gains(rows, group)]


def names_of(runs: dict[str, list[Row]]) -> list[str]:
    """Every workload of the runs, in the order in which they first appear."""
    return list(dict.fromkeys(row["name"] for rows in runs.values() for row in rows))
