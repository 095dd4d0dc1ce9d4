"""Time darboux's readers beside numpy.load, scipy.io.loadmat and numpy.loadtxt on files of 100 MB.

    python benches/peers/reading.py [FILE ...]

Our time is that of a whole process, which reads the file, checks every value, and then stops because it is
asked for rank 0. A peer's time is that of its one call, in a warm process. Files are in the page cache, and
the best of three runs counts. Needs Linux, for the peak of memory.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.io

ROOT = Path(__file__).resolve().parent.parent.parent
REPEATS = 3
# A child's peak starts from its parent's, so a small process must stand between this one and darboux.
WATCHER = """
import os, sys, time
start = time.perf_counter()
usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2]
print(time.perf_counter() - start, 1024 * usage.ru_maxrss)
"""


class Case(NamedTuple):
    shape: tuple[int, ...]
    write: Callable[[Path, Any], object]
    peer: Callable[[Path], object]
    options: str


FIELD = (89351, 140)
CASES = {
    "plain.npy": Case(FIELD, np.save, np.load, "--time-axis 1"),
    "plain.npz": Case(FIELD, np.savez, lambda path: np.load(path)["arr_0"], "--time-axis 1"),
    "deflated.npz": Case(FIELD, np.savez_compressed, lambda path: np.load(path)["arr_0"], "--time-axis 1"),
    "v6.mat": Case(FIELD, lambda path, a: scipy.io.savemat(path, {"u": a}), scipy.io.loadmat, "--time-axis 1"),
    "v7.mat": Case(
        FIELD, lambda path, a: scipy.io.savemat(path, {"u": a}, do_compression=True), scipy.io.loadmat, "--time-axis 1"
    ),
    "long.txt": Case((40000, 100), np.savetxt, np.loadtxt, ""),
    "short.csv": Case(
        (110000, 100), lambda path, a: np.savetxt(path, a, "%.6g", ","), lambda path: np.loadtxt(path, delimiter=","), ""
    ),
}


def peer_seconds(case: Case, path: Path) -> float:
    start = time.perf_counter()
    case.peer(path)
    return time.perf_counter() - start


def ours(binary: Path, case: Case, path: Path) -> tuple[float, float]:
    """The seconds and the peak bytes of one run."""
    line = [sys.executable, "-S", "-c", WATCHER, str(binary), "svd", str(path), "--rank", "0", *case.options.split()]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    if not done.stderr.startswith("read "):
        sys.exit(f"{path.name} was not read:\n{done.stderr}")
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=list(CASES), help=f"any of {', '.join(CASES)}")
    parser.add_argument("--binary", type=Path, help="a darboux that is already built")
    arguments = parser.parse_args()
    if not arguments.binary:
        subprocess.run(["cargo", "build", "--quiet", "--release", "--bin", "darboux"], cwd=ROOT, check=True)
    binary = arguments.binary or ROOT / "target/release/darboux"
    print("| File | MB | Peer, ms | darboux, ms | Ratio | Peak / array |\n|---|---|---|---|---|---|")
    for name in arguments.files:
        case = CASES[name]
        array = np.random.default_rng(0).standard_normal(case.shape)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / name
            case.write(path, array)
            theirs = min(peer_seconds(case, path) for _ in range(REPEATS))
            seconds, peak = min(ours(binary, case, path) for _ in range(REPEATS))
            times = f"{1e3 * theirs:.0f} | {1e3 * seconds:.0f} | {theirs / seconds:.1f}"
            print(f"| `{name}` | {path.stat().st_size / 1e6:.0f} | {times} | {peak / array.nbytes:.2f} |", flush=True)


if __name__ == "__main__":
    main()
