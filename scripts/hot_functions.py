#!/usr/bin/env python3
"""Renews hot_functions.txt, the list of the functions that a release build puts side by side.

Needs `perf`, the right to use it, and `cargo build --release` or SWARM_BIN. It adds the functions that run in
`scripts/bench swarm`, and drops those that the build no longer has. A second run after another build finds more,
since each function that was missed then causes a page fault.
"""

import os
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from harness import ROOT

LIST = ROOT / "scripts/hot_functions.txt"
BINARY = os.environ.get("SWARM_BIN", str(ROOT / "target/release/swarm"))
EVENTS = ["-e", "cpu-clock/freq=20000/u", "-e", "page-faults/period=1/u"]
# A symbol of a crate is a function's path and then a hash. Those of the standard library begin with `_R`.
SYMBOL = re.compile(r"(_ZN\S+17h)[0-9a-f]{16}E|\b_R[NI]\w+")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def entries_by_symbol() -> dict[str, str]:
    """How the list names each function of the build.

    A hash changes with the compiler and with the dependencies. So it is kept only where it tells the copies of a
    generic function apart.
    """
    paths = {found[0]: found[1] or found[0] for found in SYMBOL.finditer(output_of("nm", BINARY))}
    copies = Counter(paths.values())
    return {symbol: path if copies[path] == 1 else symbol for symbol, path in paths.items()}


def sample() -> list[str]:
    """A line for each sample of the benchmark, with the name of its thread and the symbol of its function."""
    with tempfile.TemporaryDirectory() as folder:
        samples = Path(folder, "samples")
        output_of("perf", "record", "-q", *EVENTS, "-o", samples, ROOT / "scripts/bench", "swarm")
        return output_of("perf", "script", "-i", samples, "--no-demangle", "-F", "comm,ip,sym").splitlines()


def main() -> None:
    entries = entries_by_symbol()
    known = set(entries.values())
    # The workers' functions come first, since there are many workers. A blank line ends them.
    first_part, _, second_part = LIST.read_text().partition("\n\n")
    of_workers = known.intersection(first_part.split())
    of_others = known.intersection(second_part.split())

    for line in sample():
        if (found := SYMBOL.search(line)) and found[0] in entries:
            group = of_workers if "swarm-worker" in line else of_others
            group.add(entries[found[0]])

    of_others -= of_workers
    LIST.write_text("\n".join([*sorted(of_workers), "", *sorted(of_others), ""]))
    print(f"{len(of_workers)} functions of workers, and {len(of_others)} others")


if __name__ == "__main__":
    main()
