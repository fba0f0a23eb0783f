#!/usr/bin/env bash
# fix-tests.sh TEST_COMMAND TESTS_GLOB: has a team mend a failing test, and commits the fix.
#
# The team cannot change the tests, and stops at $BUDGET dollars (2). The exit status is swarm's:
# 1 if the tests still fail, and 3 if the budget ran out. Nothing is committed then.
set -euo pipefail
test_command=$1
tests_glob=$2

if failure=$(bash -c "$test_command" 2>&1); then
  echo "The tests pass."
  exit 0
fi

report=$(tail -n 200 <<<"$failure" |
  "${SWARM_BIN:-swarm}" start --fresh \
    --check "$test_command" --protect "$tests_glob" --max-cost "${BUDGET:-2}" \
    "These tests fail. Mend the code, and say in a few lines what was wrong." -)

git add --all
git -c user.name=swarm -c user.email=swarm@example.invalid commit --message "Fix the failing tests" --message "$report"
