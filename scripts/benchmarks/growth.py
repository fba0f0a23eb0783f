"""How time and memory grow with a conversation, a map and a team's past."""

import os
import pty
import subprocess
import termios
import threading
import time
from contextlib import suppress
from statistics import median

from benchmarks.measuring import WIDE, bench, cpu_of, figure, measure, mib_of_all, peak_mib_of
from fanout.standin import StandIn
from harness import Team


def talking() -> None:
    for turns in (100, 1000):
        with bench(service := StandIn(reads=turns)) as swarm:
            (swarm.work / "notes.txt").write_text("quince\n")
            swarm.run("start", "--detach", "--agent", "w", "--max-turns", "2000")
            worker = swarm.ps()["w"]["pid"]
            both = [worker], [figure(worker, "status", "PPid")]
            before = [cpu_of(pids) for pids in both]
            swarm.run("send", "w", "agent 0")
            swarm.run("wait", "w")
            own, gateway = ((cpu_of(pids) - was) / turns * 1e3 for pids, was in zip(both, before, strict=True))
            if service.calls.total() != turns + 1:
                raise RuntimeError("a turn was missed or repeated")
        print(f"{turns} turns, CPU a turn: worker {own:.2f} ms, coordinator {gateway:.2f} ms", end=" ")
        print(f"for requests of {service.received / turns / 1e3:.0f} KB on average")


def mapping() -> None:
    for items in (1000, 10_000):
        with bench(service := StandIn(reads=0)) as swarm:
            command = [swarm.binary, "map", "agent {}", *map(str, range(items))]
            wall, _, peak = measure(swarm, command, lambda pid: figure(pid, "status", "VmHWM") / 1024)
            if service.calls.total() != items:
                raise RuntimeError("an item was missed or repeated")
        print(f"map of {items} items: {wall:.1f} s, coordinator {peak:.0f} MiB", flush=True)


def remembering() -> None:
    """The stand-in holds each last answer until all agents ask for theirs, so all are at full length at once."""
    agents, reads = 100, 20
    service = StandIn(latency=0.2, reads=reads, finishing_together=agents)
    with bench(service) as swarm:
        line = 'the word is "quince", again and again, and on and on and on\n'
        (swarm.work / "notes.txt").write_text(line * 450)
        command = [swarm.binary, "start", *WIDE, f"lead {agents}"]
        _, cpu, peak = measure(swarm, command, lambda _: mib_of_all(swarm))
    if service.calls.total() != 2 + agents * (reads + 1):
        raise RuntimeError("a turn was missed or repeated")
    ratio = peak * 2**20 / (agents * service.largest)
    print(f"{agents} conversations of {service.largest / 1e6:.2f} MB: {peak:.0f} MiB, {ratio:.1f} times their bytes")
    print(f"  CPU a turn: {cpu / service.calls.total() * 1e3:.1f} ms")


def ageing() -> None:
    """A team gets a million events from the items of ten maps."""
    maps, items = 10, 11_200
    with bench(StandIn(reads=0)) as swarm:
        for first in range(0, maps * items, items):
            measure(swarm, [swarm.binary, "map", "agent {}", *map(str, range(first, first + items))])
        with (swarm.files / "journal.jsonl").open("rb") as journal:
            print(f"with {sum(1 for _ in journal)} events, of {maps * items} agents:")

        commands = ["ps"], ["start", "--detach"], ["stop"]
        rounds = [[measure(swarm, [swarm.binary, *words])[0] for words in commands] for _ in range(5)]
        print("  ps {:.2f} s, start {:.2f} s, stop {:.2f} s".format(*map(median, zip(*rounds, strict=True))))
        print(f"  ps --json, which lists every agent: {measure(swarm, [swarm.binary, 'ps', '--json'])[0]:.1f} s")

        began = time.monotonic()
        peak = peak_mib_of(swarm, [swarm.binary, "report", "-o", os.devnull])
        print(f"  report: {time.monotonic() - began:.1f} s, {peak:.0f} MiB")

        swarm.run("start", "--detach")
        print(f"  an idle top: {idle_top(swarm):.2%} of a core")
        swarm.run("stop")
        (swarm.files / "state-cache.jsonl").unlink()
        print(f"  the first ps after the cache is lost: {measure(swarm, [swarm.binary, 'ps'])[0]:.1f} s")


def idle_top(swarm: Team) -> float:
    """The share of a core that `top` takes, over ten seconds."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (50, 160))

    def look() -> None:
        with suppress(OSError):
            while os.read(screen, 65536):
                pass

    threading.Thread(target=look, daemon=True).start()
    with subprocess.Popen([swarm.binary, "top"], env=swarm.env, stdin=terminal, stdout=terminal) as top:
        time.sleep(2)
        before = cpu_of([top.pid])
        time.sleep(10)
        used = cpu_of([top.pid]) - before
        os.write(screen, b"q")
    os.close(terminal)
    if top.returncode:
        raise RuntimeError("top has failed")
    return used / 10
