#!/usr/bin/env python3
"""Drives a team through --stream: prints what its agents do, and answers their questions.

    examples/drive.py "Which tests are slowest?"

It approves a few commands that only look, and denies all else with a reason.
"""

import json
import os
import subprocess
import sys
from typing import Any

SWARM = os.environ.get("SWARM_BIN", "swarm")
APPROVED = {"Bash ls", "Bash git status", "Bash git diff", "Bash git log"}


def answer(question: dict[str, Any]) -> str:
    if question["what"] in APPROVED:
        verdict, command = "approved", ["approve"]
    else:
        verdict, command = "denied", ["deny", "--reason", "Only look; change nothing."]
    subprocess.run([SWARM, *command, question["id"]], check=True, stdout=subprocess.DEVNULL)
    return f"{verdict} {question['what']}"


def main() -> int:
    command = [SWARM, "start", "--stream", "--permission-mode", "ask", "--", sys.argv[1]]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as team:
        for line in team.stdout or []:
            event = json.loads(line)
            # Later versions may add types, so any other is passed over.
            match event["type"]:
                case "tool_call":
                    print(f"{event['agent']}: calls {event['name']}")
                case "question":
                    print(f"{event['agent']}: {answer(event)}")
                case "task_ended":
                    print(f"{event['agent']}: {event['status']}")
                case "result":
                    print(f"\n{event['answer']}\n\n{event['total_tokens']} tokens")
    return team.returncode


if __name__ == "__main__":
    sys.exit(main())
