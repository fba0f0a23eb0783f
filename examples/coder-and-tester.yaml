# swarm run examples/coder-and-tester.yaml --input feature="a --verbose flag" --input tests="cargo test"
description: A coder and a tester take turns on one branch, and the tests have the last word
steps:
  work:
    chat: [coder, tester]
    isolation: worktree
    prompt: |
      Add this feature: {{ inputs.feature }}
      The coder writes it. The tester writes tests for it, runs `{{ inputs.tests }}`, and says what fails.
      Only the tester may call the matter settled.
    until: SETTLED
    max_rounds: 4
  verify:
    needs: [work]
    isolation: worktree
    base: work
    run: bash -c {{ inputs.tests }}
output: |
  {{ work.result }}
  The work is on the branch {{ work.branch }}.
