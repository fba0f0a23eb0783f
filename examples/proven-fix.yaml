# swarm run examples/proven-fix.yaml --model haiku --input bug="..." --input check="cargo test"
description: Fix a bug with three cheap attempts, a stronger model if they all fail, and a review
steps:
  fix:
    prompt: "Find the cause of this bug and fix it: {{ inputs.bug }}"
    check: "bash -c {{ inputs.check }}"
    protect: [tests]
    attempts: 3
    escalate: opus
    review: true
output: |
  {{ fix.result }}

  The fix is on this branch:
  {{ fix.branch }}
