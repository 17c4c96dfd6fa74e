"""Checks cltailor's results against NumPy, and times it beside its peers. `make compare` installs them first."""

import argparse
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from . import spellings
from .comparison import compare
from .figures import Row
from .processes import Failure, Settings
from .suites import SUITES, WORKLOADS
from .tables import absences, progress, summary, table
from .workload import Suite, Workload

SUITE_NAMES = [*(suite.name for suite in SUITES), "spellings"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m benches.peers", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"suites ({', '.join(SUITE_NAMES)}) or their members (default: all)")
    add("--command", default="cltailor", help="the build of cltailor to time")
    add("--device", choices=["cpu", "gpu"], default="cpu")
    add("--target", help="run the code that is made for this target")
    sizes = parser.add_mutually_exclusive_group().add_argument
    sizes("--check", action="store_true", help="only check results, at small and awkward sizes")
    sizes("--small", action="store_true", help="time the yardstick on small inputs")
    add("--programs", type=Path, help="a folder of other spellings, which replace the programs of their names")
    add("--no-peers", action="store_true", help="run only cltailor")
    add("--seed", type=int, default=0)
    add("--time-limit", type=float, default=600, metavar="SECONDS", help="for each process (default: %(default)s)")
    add("--out", type=Path, metavar="FOLDER", help="write the figures of each suite to SUITE.json here")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - {*SUITE_NAMES, *WORKLOADS, *spellings.BASELINES}:
        parser.error(f"no such suite or workload: {', '.join(sorted(unknown))}")
    if options.programs and not options.programs.is_dir():
        parser.error(f"no such folder: {options.programs}")
    if not shutil.which(options.command):
        parser.error(f"cannot run {options.command}; name a build of cltailor with --command")
    return options


def is_chosen(suite: str, member: str, options: argparse.Namespace) -> bool:
    return not options.names or suite in options.names or member in options.names


def adjusted(workload: Workload, options: argparse.Namespace) -> Workload:
    if options.programs and (respelt := options.programs / workload.program.name).exists():
        workload = replace(workload, program=respelt)
    if options.no_peers:
        workload = replace(workload, peers=[])
    return replace(workload, passes=0) if options.no_peers or options.check else workload


def rows_or_failure(suite: Suite, workload: Workload, options: argparse.Namespace, settings: Settings) -> list[Row]:
    """Says how the workload went. A failure gives no rows."""
    sizes = suite.checked_sizes if options.check else [suite.timed_sizes["small" if options.small else options.device]]
    try:
        rows = [compare(suite, workload, size, options.seed, settings) for size in sizes]
    except Failure as failure:
        print(f"{workload.name:16} FAILED: {failure}", file=sys.stderr)
        return []
    print(f"{workload.name:16} {'right' if options.check else progress(rows[0])}", file=sys.stderr)
    return rows


def check_suite(suite: Suite, workloads: list[Workload], options: argparse.Namespace, settings: Settings) -> list[Row]:
    """No time counts, so the workloads run side by side, for one turn."""
    check = partial(rows_or_failure, replace(suite, turns=1), options=options, settings=settings)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return [row for rows in pool.map(check, workloads) for row in rows]


def time_suite(suite: Suite, workloads: list[Workload], options: argparse.Namespace, settings: Settings) -> list[Row]:
    rows: list[Row] = []
    for workload in workloads:
        rows += rows_or_failure(suite, workload, options, settings)
        # After each row, so that an interrupted run keeps its figures.
        if options.out:
            options.out.mkdir(parents=True, exist_ok=True)
            file = options.out / f"{suite.name}{'-small' if options.small else ''}.json"
            file.write_text(json.dumps(rows, indent=1))
    if rows:
        print("", table({suite.name: rows}), "", *summary(rows), sep="\n")
    return rows


def run_suite(suite: Suite, workloads: list[Workload], options: argparse.Namespace, settings: Settings) -> list[str]:
    """Gives the names of the workloads that failed."""
    rows = (check_suite if options.check else time_suite)(suite, workloads, options, settings)
    right = {row["name"] for row in rows}
    print(*absences(rows), f"{suite.name}: {len(right)} of {len(workloads)} are right", sep="\n")
    return [workload.name for workload in workloads if workload.name not in right]


def main() -> None:
    options = parse_options()
    settings = Settings(options.command, options.device, options.time_limit, options.target)
    failed = []
    ran = False
    for suite in SUITES:
        chosen = [adjusted(each, options) for each in suite.workloads if is_chosen(suite.name, each.name, options)]
        if chosen and (not options.small or "small" in suite.timed_sizes):
            failed += run_suite(suite, chosen, options, settings)
            ran = True
    pairs = [name for name in spellings.BASELINES if is_chosen("spellings", name, options)]
    if pairs and not (options.check or options.small):
        failed += spellings.run(pairs, options.seed, settings)
    elif not ran:
        sys.exit("Only the yardstick takes --small, and the spellings have no results for --check.")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
