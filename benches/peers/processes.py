"""Runs cltailor and each peer in a process of its own, on inputs that are stored as files.

So a peer that hangs can be stopped, and none is slowed by the threads or the memory of another.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import Values
from .workload import Device, Missing, Peer, Workload

ROOT = Path(__file__).resolve().parents[2]
# Where cltailor, the drivers and the peers keep settings and built code.
FOLDER_VARIABLES = (
    "CLTAILOR_CONFIG",
    "CLTAILOR_CACHE",
    "XDG_CACHE_HOME",
    "POCL_CACHE_DIR",
    "MESA_SHADER_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "CUPY_CACHE_DIR",
)


class Failure(Exception):
    """A process ended with an error, or its results are wrong."""


@dataclass(frozen=True)
class Settings:
    command: str
    device_kind: str
    time_limit: float  # Seconds for one process.
    target: str | None


@dataclass(frozen=True)
class Outcome:
    """What one process reported and computed."""

    device: str
    median: float
    least: float
    first: float
    results: Values


def save(folder: Path, values: Values) -> None:
    for name, value in values.items():
        np.save(folder / f"{name}.npy", value)


def load(folder: Path) -> Values:
    # Indexing with `()` leaves an array as it is, unless it has no axes: then it gives the scalar.
    return {path.stem: np.load(path)[()] for path in folder.glob("*.npy")}


def python_module(name: str) -> list[str]:
    """The command that runs a module of this package."""
    return [sys.executable, "-B", "-m", f"benches.peers.{name}"]


@dataclass(frozen=True)
class Sandbox:
    """One set of inputs, and caches that start empty."""

    settings: Settings
    inputs: Path
    caches: Path

    def report(self, who: str, command: Sequence[str]) -> Any:
        """The JSON object that the command prints last."""
        folders = {variable: str(self.caches / who / variable) for variable in FOLDER_VARIABLES}
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        environment = os.environ | folders | {"PYTHONPATH": path}
        limit = self.settings.time_limit
        try:
            done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=limit)
        except subprocess.TimeoutExpired:
            raise Missing(f"stopped after {limit:g} s") from None
        if done.returncode:
            raise Failure(f"{who} ended with status {done.returncode}:\n{done.stderr.strip()}")
        report = json.loads(done.stdout.splitlines()[-1])
        if "missing" in report:
            raise Missing(report["missing"])
        return report

    def run(self, who: str, command: Sequence[str]) -> Outcome:
        with tempfile.TemporaryDirectory() as out:
            report = self.report(who, [*command, "--out", out])
            return Outcome(report["device"], report["median_s"], report["min_s"], report["first_s"], load(Path(out)))

    def run_cltailor(self, program: Path, *options: str) -> Outcome:
        command = [self.settings.command, "bench", str(program), "--json", "--device", self.settings.device_kind]
        if self.settings.target:
            command += ["--target", self.settings.target]
        arguments = [f"{path.stem}=@{path}" for path in self.inputs.iterdir()]
        try:
            return self.run("cltailor", [*command, *options, *arguments])
        except Missing as reason:
            raise Failure(f"cltailor {reason}") from None

    def run_peer(self, workload: Workload, peer: Peer, device: Device) -> Outcome:
        arguments = [workload.name, peer.name, device.kind, device.name, str(self.inputs)]
        return self.run(peer.name, [*python_module("peer_process"), *arguments])


@contextmanager
def sandbox(settings: Settings, inputs: Values) -> Iterator[Sandbox]:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as caches:
        save(Path(folder), inputs)
        yield Sandbox(settings, Path(folder), Path(caches))
