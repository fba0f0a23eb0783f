"""A team on the stand-in model, and the time, memory and disk that its processes take."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fanout.standin import StandIn
from harness import Team, team

WIDE = ["--max-workers", "1000", "--max-requests", "1000", "--max-tasks", "1000"]

# This program runs its arguments as a command, and prints that command's peak memory in KiB.
PEAK_OF_COMMAND = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@contextmanager
def bench(service: StandIn) -> Iterator[Team]:
    with team(lambda call: "unused") as swarm:
        swarm.env |= {"SWARM_MODEL": "openai/gpt-4o", "OPENAI_API_KEY": "dummy", "OPENAI_BASE_URL": service.url}
        swarm.env["SWARM_MAX_REPEATS"] = "0"  # The stand-in reads one file again and again.
        (swarm.work / "notes.txt").write_text("the word is quince, again and again\n" * 57)
        yield swarm


def figure(pid: int, file: str, name: str) -> int:
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/{file}").read_text().partition(f"\n{name}:")[2].split()[0])
    return 0


def measure(swarm: Team, command: list[str], weigh: Callable[[int], float] | None = None) -> tuple[float, float, float]:
    """Wall and CPU seconds of a command with all below it, and the most that `weigh` found."""
    began, peak, over = time.monotonic(), 0.0, threading.Event()
    process = subprocess.Popen(
        command, cwd=swarm.work, env=swarm.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )

    def sample() -> None:
        nonlocal peak
        pause = 0.3
        while weigh and not over.wait(pause):
            looked = time.monotonic()
            peak = max(peak, weigh(process.pid))
            pause = max(0.3, 9 * (time.monotonic() - looked))

    threading.Thread(target=sample, daemon=True).start()
    _, status, used = os.wait4(process.pid, 0)
    over.set()
    if status:
        raise RuntimeError(f"{command[:3]} ended with wait status {status}")
    return time.monotonic() - began, used.ru_utime + used.ru_stime, peak


def peak_mib_of(swarm: Team, command: list[str]) -> float:
    """The most memory that a command has had at once.

    Linux counts the peak of the process that starts a command as the command's own. So a new, small one starts it.
    """
    starter = [sys.executable, "-c", PEAK_OF_COMMAND, *command]
    return int(subprocess.check_output(starter, cwd=swarm.work, env=swarm.env)) / 1024


def mib_of_all(swarm: Team) -> float:
    """The memory of all the team's processes, with each shared page counted once."""
    return sum(figure(pid, "smaps_rollup", "Pss") for pid in swarm.processes()) / 1024


def cpu_of(pids: list[int]) -> float:
    files = (file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def kib_in(*folders: Path) -> int:
    listing = subprocess.run(["du", "-sck", *folders], check=True, capture_output=True, text=True).stdout
    return int(listing.splitlines()[-1].split()[0])


def exchange(link: socket.socket, line: bytes) -> tuple[bytes, float]:
    began = time.monotonic()
    link.sendall(line)
    return link.recv(4096), time.monotonic() - began


@contextmanager
def control(swarm: Team) -> Iterator[Callable[[object], float]]:
    """Asks the coordinator as a command does, without the cost of starting one. Returns the seconds that took."""
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(str(swarm.files / "control.sock"))

        def ask(request: object) -> float:
            answer, took = exchange(link, json.dumps({"ask": {"id": 0, "request": request}}).encode() + b"\n")
            if b'"Ok"' not in answer:
                raise RuntimeError(answer)
            return took

        yield ask
