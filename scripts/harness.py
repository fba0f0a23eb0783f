"""What the scripts share: a model service on loopback, and a team in a scratch home."""

import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parent.parent
T = TypeVar("T")
Json = dict[str, Any]


@dataclass
class Call:
    """One request: its first prompt with the briefing, how many replies it holds, and all that the model was told."""

    prompt: str
    turn: int
    heard: str
    # The latest of what it was told.
    news: str
    offers_tools: bool
    at: float = field(default_factory=time.monotonic)


Reply = str | list[tuple[str, Json]]
Brain = Callable[[Call], Reply]


def events(reply: Reply, serial: int, input_tokens: int) -> str:
    blocks: list[Json] = (
        [{"type": "text", "text": reply}]
        if isinstance(reply, str)
        else [{"type": "tool_use", "id": f"t{serial}_{i}", "name": n, "input": a} for i, (n, a) in enumerate(reply)]
    )
    usage = {"input_tokens": input_tokens, "output_tokens": 10}
    stream: list[Json] = [{"type": "message_start", "message": {"usage": usage}}]
    stream += [{"type": "content_block_start", "index": i, "content_block": block} for i, block in enumerate(blocks)]
    return "".join(f"data: {json.dumps(event)}\n\n" for event in [*stream, {"type": "message_stop"}])


class Service(ThreadingHTTPServer):
    """Speaks enough of Anthropic's API for swarm."""

    request_queue_size = 1024

    def __init__(self, brain: Brain) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.brain = brain
        self.calls: list[Call] = []
        # The service has an outage until this time on the monotonic clock.
        self.down_until = 0.0
        # Without this, every request counts as a few tokens, and meets no budget or compaction.
        self.counts_tokens = False
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: Service

    def do_POST(self) -> None:
        # Its coordinator may be killed at any moment.
        with suppress(ConnectionError, json.JSONDecodeError):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            request = json.loads(body)
            messages = request["messages"]
            if time.monotonic() < self.server.down_until:
                self.wfile.write(b"HTTP/1.0 503 Service Unavailable\r\n\r\n")
                return
            told = [
                b.get("text") or b.get("content", "") for m in messages if m["role"] == "user" for b in m["content"]
            ]
            prompt = "\n".join(block["text"] for block in messages[0]["content"])
            turn = sum(m["role"] == "assistant" for m in messages)
            call = Call(prompt, turn, "\n".join(told), told[-1], "tools" in request)
            self.server.calls.append(call)
            input_tokens = len(body) // 4 if self.server.counts_tokens else 10
            answer = events(self.server.brain(call), id(call), input_tokens)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + answer.encode())


class Team:
    def __init__(self, folder: Path, service: Service) -> None:
        self.binary = os.environ.get("SWARM_BIN", str(ROOT / "target/release/swarm"))
        self.service = service
        self.work = folder / "work"
        self.files = folder / "state/teams/t"
        self.work.mkdir()
        url = f"http://127.0.0.1:{service.server_address[1]}"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "SWARM_HOME": str(folder / "state"),
            "SWARM_TEAM": "t",
            "SWARM_MODEL": "anthropic/standin",
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": url,
            "OPENAI_BASE_URL": url,
            "OLLAMA_HOST": url,
        }

    def launch(self, *args: str, stderr: int = subprocess.DEVNULL) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [self.binary, *args],
            cwd=self.work,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )

    def run(self, *args: str) -> str:
        process = self.launch(*args, stderr=subprocess.PIPE)
        out, complaints = process.communicate(timeout=120)
        if process.returncode:
            raise RuntimeError(f"swarm {' '.join(args)} exited with {process.returncode}: {out}{complaints}")
        return out.strip()

    def git(self, *args: str) -> str:
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *args]
        return subprocess.run(
            command, cwd=self.work, env=self.env, check=True, capture_output=True, text=True
        ).stdout.strip()

    def commit(self, files: dict[str, str]) -> None:
        """Makes the workspace a repository with these files, of which git ignores what they say."""
        for name, content in files.items():
            (self.work / name).parent.mkdir(parents=True, exist_ok=True)
            (self.work / name).write_text(content)
        self.git("init", "--quiet")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", "Begin")

    def ps(self) -> dict[str, Json]:
        return {row["name"]: row for row in json.loads(self.run("ps", "--json"))}

    def processes(self) -> dict[int, str]:
        """The live processes that have this team's scratch home, with their command lines."""
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if f"SWARM_HOME={self.env['SWARM_HOME']}\0".encode() in (entry / "environ").read_bytes():
                    found[int(entry.name)] = (entry / "cmdline").read_text().replace("\0", " ").strip()
        return found


@contextmanager
def team(brain: Brain) -> Iterator[Team]:
    """The files are kept if anything goes wrong."""
    folder, service = Path(tempfile.mkdtemp(prefix="swarm-")), Service(brain)
    started = Team(folder, service)
    try:
        yield started
    except BaseException:
        print(f"the team's files are in {started.files}")
        raise
    finally:
        started.launch("stop").communicate()
        service.shutdown()
        service.server_close()
    shutil.rmtree(folder)


def until(look: Callable[[], T | None], what: str, patience: float = 30) -> T:
    deadline = time.monotonic() + patience
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {patience} s for {what}")
        time.sleep(0.005)
    return found
