"""Killing a team's processes at random, and what must hold after any job."""

import json
import os
import random
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from harness import Team, until

VICTIMS = {"worker": 70, "keeper": 8, "frozen worker": 2, "coordinator": 14, "everything": 6}
MAX_KILLS_IN_A_JOB = 60
# With these, no task fails only because it was killed often.
PATIENT = ["--max-restarts", "10000", "--heartbeat-timeout", "2s", "--check-rounds", "100", "--max-repeats", "0"]


def expect(holds: object, what: str) -> None:
    if not holds:
        raise AssertionError(what)


def kill(pids: Iterable[int], how: signal.Signals = signal.SIGKILL) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, how)


class Fire:
    """One job of a team, whose coordinator is started again whenever it has been killed."""

    def __init__(self, swarm: Team, dice: random.Random, *args: str) -> None:
        self.swarm = swarm
        self.dice = dice
        self.kills: Counter[str] = Counter()
        self.coordinator = swarm.launch("start", *PATIENT, *args)
        until(lambda: swarm.service.calls, "the first call")

    def goes_on(self) -> bool:
        return self.coordinator.poll() is None and self.kills.total() < MAX_KILLS_IN_A_JOB

    def shoot(self, bystanders: Iterable[int] = ()) -> None:
        """Waits a moment, and kills something. The bystanders are processes that may outlive a coordinator."""
        time.sleep(self.dice.uniform(0, 0.08))
        victim = self.dice.choices(list(VICTIMS), list(VICTIMS.values()))[0]
        pids = self.pids_of(victim)
        kill(pids, signal.SIGSTOP if victim == "frozen worker" else signal.SIGKILL)
        self.kills[victim] += bool(pids)

        if self.coordinator.pid in pids:
            self.coordinator.communicate()
            if victim == "coordinator":
                self.expect_team_to_go(set(bystanders))
            self.coordinator = self.swarm.launch("resume")

    def expect_team_to_go(self, bystanders: set[int]) -> None:
        try:
            until(lambda: set(self.swarm.processes()) <= bystanders, "the team to go", 5)
        except TimeoutError:
            left = ",".join(map(str, self.swarm.processes()))
            subprocess.run(["ps", "-o", "pid,ppid,stat,wchan:24,args", "-p", left], check=False)
            raise

    def pids_of(self, victim: str) -> list[int]:
        processes = self.swarm.processes().items()
        workers = [pid for pid, line in processes if line.startswith("swarm worker")]
        keepers = [pid for pid, line in processes if line.startswith("swarm keep")]
        if victim == "coordinator":
            return [self.coordinator.pid]
        if victim == "everything":
            return [*workers, self.coordinator.pid, *keepers]
        pids = keepers if victim == "keeper" else workers
        return self.dice.sample(pids, min(1, len(pids)))

    def finish(self) -> Counter[str]:
        """Shoots until the job has had its share, lets it end, and returns the kills by victim."""
        while self.goes_on():
            self.shoot()
        self.coordinator.communicate(timeout=120)
        expect(self.coordinator.returncode == 0, f"the job exited with {self.coordinator.returncode}")
        return self.kills


def kill_command(swarm: Team, after: float, *args: str) -> bool:
    """Runs a command, and kills it after so many seconds. Says whether it was still running."""
    command = swarm.launch(*args)
    time.sleep(after)
    command.kill()
    command.communicate()
    expect(command.returncode <= 0, f"swarm {args[0]} exited with {command.returncode}")
    return command.returncode < 0


def expect_a_clean_end(swarm: Team) -> None:
    expect(not swarm.processes(), f"processes are left: {swarm.processes()}")
    journal = [json.loads(line) for line in (swarm.files / "journal.jsonl").read_text().splitlines()]
    ends = Counter(entry["notification"]["task_id"] for entry in journal if entry["event"] == "task_ended")
    expect(max(ends.values()) == 1, "a task ended twice")
    expect(not (swarm.work / ".git/packed-refs.lock").exists(), "a killed git has left its lock")


def expect_all_completed(swarm: Team) -> None:
    expect(all(row["status"] == "completed" for row in swarm.ps().values()), "a task did not complete")
