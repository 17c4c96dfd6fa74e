"""Pairs of programs that do like work in different words, and so should take like times."""

import sys
from pathlib import Path

import numpy as np

from ..arrays import f32, i64, u8
from ..processes import Failure, Settings, sandbox
from ..tables import Column, markdown, milliseconds

PROGRAM = Path(__file__).parent / "pairs.kir"
# Each entry of the program that is under test, and the one that it is held against.
BASELINES = {
    "flatten": "copy",
    "roll": "copy",
    "upsample": "copy",
    "repeat": "copy",
    "column_scan": "row_scan",
    "cropped_hist": "whole_hist",
    "filter_then_hist": "guarded_sum",
    "diagonal": "diagonal_by_map",
    "recurrence": "recurrence_in_map",
    "few_updates": "few_updates_by_scatter",
    "softmax_in_stages": "softmax_by_rows",
    "one_long_row": "even_rows",
}
SHAPES = {"cpu": (2000, 3000), "gpu": (6000, 8000)}
GREATEST_RATIO = 2


def run(names: list[str], seed: int, settings: Settings) -> list[str]:
    """Prints the pairs' least times, and gives the names of those that failed to run or are too far apart."""
    rng, shape = np.random.default_rng(seed), SHAPES[settings.device_kind]
    inputs = {"a": rng.random(shape, f32), "bytes": rng.integers(0, 256, shape, u8), "s": i64(3)}
    own, baseline = {}, {}
    with sandbox(settings, inputs) as box:
        for name in names:
            try:
                pair = [box.run_cltailor(PROGRAM, "--entry", entry).least for entry in (name, BASELINES[name])]
                own[name], baseline[name] = pair
            except Failure as failure:
                print(f"{name:16} FAILED: {failure}", file=sys.stderr)
    ratios = {name: own[name] / baseline[name] for name in own}
    columns = [
        Column("ms", {name: milliseconds(time) for name, time in own.items()}),
        Column("Baseline", BASELINES, numeric=False),
        Column("ms", {name: milliseconds(time) for name, time in baseline.items()}),
        Column("Ratio", {name: f"{ratio:.2f}" for name, ratio in ratios.items()}),
    ]
    failed = [name for name in names if name not in ratios or ratios[name] > GREATEST_RATIO]
    print("", markdown("Spelling", names, columns), "", sep="\n")
    print(f"spellings: {len(names) - len(failed)} of {len(names)} take at most {GREATEST_RATIO} times their baseline")
    return failed
