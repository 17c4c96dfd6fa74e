"""Prints one Markdown table from the JSON files of some runs of a suite, and draws its chart."""

import argparse
import json
from pathlib import Path

from .figures import Row, groups_of
from .tables import absences, summary, table


def labelled_run(argument: str) -> tuple[str, list[Row]]:
    label, _, file = argument.partition("=")
    if not file:
        raise argparse.ArgumentTypeError(f"{argument} is not LABEL=FILE")
    try:
        rows: list[Row] = json.loads(Path(file).read_text())
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"cannot read {file}: {error}") from None
    if not groups_of(rows):
        raise argparse.ArgumentTypeError(f"{file} has no times of peers")
    return label, rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m benches.peers.report", description=__doc__)
    add = parser.add_argument
    add("runs", nargs="+", type=labelled_run, metavar="LABEL=FILE", help="a run, which gets columns and panels")
    add("--gain", action="append", default=[], type=labelled_run, metavar="HEADING=FILE", help="one more column")
    add("--chart", type=Path, metavar="SVG", help="draw the gains here")
    options = parser.parse_args()
    runs, gains_only = dict(options.runs), dict(options.gain)
    print(table(runs, gains_only))
    for label, rows in (runs | gains_only).items():
        print(f"\n{label}:", *summary(rows), *absences(rows), sep="\n")
    if options.chart:
        from .charts import draw  # The table needs no Matplotlib.

        draw(runs, options.chart)


if __name__ == "__main__":
    main()
