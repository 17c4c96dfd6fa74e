"""Turns rows of figures into Markdown tables and sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean, median

from .figures import GROUPS, Group, Row, best_peer, gains, groups_of, names_of

MEAN = "**Geometric mean**"
# A peer's name may go on after a hyphen, as each of Halide's autoschedulers does. Any other shows as it is.
PEER_TITLES = {
    "numba": "Numba",
    "xla": "XLA",
    "halide": "Halide",
    "numpy": "NumPy",
    "cupy": "CuPy",
    "pyopencl": "PyOpenCL",
    "boost": "Boost.Compute",
    "clblast": "CLBlast",
}


@dataclass(frozen=True)
class Column:
    heading: str
    cells: dict[str, str]  # By the name of the row.
    numeric: bool = True

    def lines(self, names: Sequence[str]) -> list[str]:
        heading, *cells = texts = [self.heading, *(self.cells.get(name, "") for name in names)]
        width = max(3, *map(len, texts))
        rule = "-" * (width - 1) + (":" if self.numeric else "-")
        return [text.rjust(width) if self.numeric else text.ljust(width) for text in (heading, rule, *cells)]


def markdown(heading: str, names: Sequence[str], columns: Sequence[Column]) -> str:
    first = Column(heading, {name: name for name in names}, numeric=False)
    lines = zip(*(column.lines(names) for column in (first, *columns)), strict=True)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def milliseconds(seconds: float) -> str:
    """To three digits, or all those before the point."""
    return f"{seconds * 1e3:.0f}" if seconds >= 0.1 else f"{seconds * 1e3:#.3g}".rstrip(".")


def gain_column(heading: str, rows: list[Row], group: Group) -> Column:
    by_name = gains(rows, group)
    cells = {name: f"{gain:.2f}" for name, gain in by_name.items()}
    return Column(heading, cells | {MEAN: f"**{geometric_mean(by_name.values()):.2f}**"})


def columns_of(time_heading: str, rows: list[Row]) -> list[Column]:
    columns = [Column(time_heading, {row["name"]: milliseconds(row["ours"]) for row in rows})]
    if floors := {row["name"]: milliseconds(row["floor"]) for row in rows if "floor" in row}:
        columns.append(Column("Copy, ms", floors))
    for group in groups_of(rows):
        best = {row["name"]: best_peer(row, group) for row in rows if row.get(group)}
        titles = {name: PEER_TITLES.get(peer.partition("-")[0], peer) for name, peer in best.items()}
        columns += [Column(f"Best {GROUPS[group]}", titles, numeric=False), gain_column("Gain", rows, group)]
    return columns


def table(runs: dict[str, list[Row]], gains_only: dict[str, list[Row]] | None = None) -> str:
    """The runs side by side. Each of `gains_only` adds one column, for the first group of its peers."""
    columns = []
    for label, rows in runs.items():
        columns += columns_of(f"{label}, ms" if len(runs) > 1 else "ms", rows)
    for label, rows in (gains_only or {}).items():
        columns += [gain_column(label, rows, group) for group in groups_of(rows)[:1]]
    has_mean = any(MEAN in column.cells for column in columns)
    return markdown("Workload", names_of(runs) + ([MEAN] if has_mean else []), columns)


def progress(row: Row) -> str:
    """Every time of one row, on one line."""
    times = {"cltailor": row["ours"]} | {peer: time for group in groups_of([row]) for peer, time in row[group].items()}
    cells = [f"{who} {milliseconds(time)} ms" for who, time in times.items()]
    return ", ".join(cells + [f"{peer} missing" for peer in row.get("absent", {})])


def summary(rows: list[Row]) -> list[str]:
    sentences = []
    for group in groups_of(rows):
        by_name = gains(rows, group)
        worst = min(by_name, key=by_name.__getitem__)
        sentences.append(
            f"The mean gain over the best {GROUPS[group]} is {geometric_mean(by_name.values()):.2f}, "
            f"and the least is {by_name[worst]:.2f} ({worst})."
        )
    if firsts := [row["first"] for row in rows if "first" in row]:
        sentences.append(f"A first call takes {median(firsts):.2f} s at the median, and {max(firsts):.2f} s at most.")
    if warm := [row["warm"] for row in rows if "warm" in row]:
        sentences.append(f"From the build cache it takes {max(warm):.2f} s at most.")
    return sentences


def absences(rows: list[Row]) -> list[str]:
    """A sentence for each peer that has no time somewhere, since the gains there may be too high."""
    places: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        for peer, reason in row.get("absent", {}).items():
            places.setdefault((peer, reason), []).append(row["name"])
    return [
        f"Missing: {peer} ({reason}) from {', '.join(dict.fromkeys(names))}."
        for (peer, reason), names in places.items()
    ]
