"""Runs one workload under cltailor and its peers, checks all their results, and makes its row of figures."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np

from .arrays import Values
from .checking import mismatch
from .figures import Row
from .processes import Failure, Outcome, Sandbox, Settings, python_module, sandbox
from .workload import Device, Missing, Peer, Suite, Workload


@dataclass
class Outcomes:
    """An outcome for each turn that cltailor and each peer took."""

    ours: list[Outcome] = field(default_factory=list)
    peers: dict[Peer, list[Outcome]] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)


def take_turns(workload: Workload, box: Sandbox, turns: int) -> Outcomes:
    outcomes = Outcomes()
    for _ in range(turns):
        outcomes.ours.append(box.run_cltailor(workload.program))
        device = Device(box.settings.device_kind, outcomes.ours[0].device)
        for peer in workload.peers:
            if device.kind not in peer.devices or peer.name in outcomes.absent:
                continue
            try:
                outcome = box.run_peer(workload, peer, device)
                outcomes.peers.setdefault(peer, []).append(outcome)
            except Missing as reason:
                outcomes.absent[peer.name] = str(reason)
    return outcomes


def check(workload: Workload, outcomes: Outcomes, expected: Values) -> None:
    peer_tolerance = workload.peer_tolerance or workload.tolerance
    contenders = [("cltailor", workload.tolerance, outcomes.ours)]
    contenders += [(peer.name, peer_tolerance, turns) for peer, turns in outcomes.peers.items()]
    for who, tolerance, turns in contenders:
        for outcome in turns:
            if problem := mismatch(outcome.results, expected, tolerance, workload.outliers):
                raise Failure(f"{who} is wrong: {problem}")


def row_of(workload: Workload, outcomes: Outcomes) -> Row:
    row = Row(name=workload.name, ours=min(turn.median for turn in outcomes.ours), first=outcomes.ours[0].first)
    if len(outcomes.ours) > 1:
        row["warm"] = outcomes.ours[1].first
    for peer, turns in outcomes.peers.items():
        row.setdefault(peer.group, {})[peer.name] = min(turn.median for turn in turns)
    row["peers_first"] = {peer.name: turns[0].first for peer, turns in outcomes.peers.items()}
    row["absent"] = outcomes.absent
    return row


@cache
def copy_rate(settings: Settings, device: str) -> float:
    """The bytes that a copy reads and writes in a second."""
    with sandbox(settings, {}) as box:
        return float(box.report("copy", [*python_module("yardstick.copy_rate"), settings.device_kind, device])["rate"])


def add_floor(row: Row, workload: Workload, inputs: Values, ours: Outcome, settings: Settings) -> None:
    moved = sum(value.nbytes for value in [*inputs.values(), *ours.results.values()])
    try:
        row["floor"] = workload.passes * moved / copy_rate(settings, ours.device)
    except Missing as reason:
        row["absent"]["copy"] = str(reason)


def compare(suite: Suite, workload: Workload, size: object, seed: int, settings: Settings) -> Row:
    inputs = workload.inputs(np.random.default_rng(seed), size)
    with sandbox(settings, inputs) as box:
        outcomes = take_turns(workload, box, suite.turns)
    stand_ins = [turns[0] for peer, turns in outcomes.peers.items() if peer.name == suite.gpu_reference]
    if stand_ins and size == suite.timed_sizes["gpu"]:
        check(workload, outcomes, stand_ins[0].results)
    else:
        check(workload, outcomes, workload.named(workload.reference(**inputs)))
    row = row_of(workload, outcomes)
    if workload.passes:
        add_floor(row, workload, inputs, outcomes.ours[0], settings)
    return row
