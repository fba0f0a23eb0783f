# Scripted replies for the workflows here: add `--model script/examples/replies.yaml` to try one at no cost.
research: [say: Errors are returned and never thrown.]
write: [say: A first draft.]
"write-*": [say: A better draft.]
review: [say: "REVISE: line 1 trusts its input."]
"review-*": [say: CLEAN]
report: [say: One flaw holds up.]
"coder*":
  - call: [Write: {file_path: feature.txt, content: the feature}]
  - say: It is written.
"tester*":
  - call: [Bash: {command: cat feature.txt}]
  - say: "I found {heard}. SETTLED"
"fix-attempt-*":
  - call: [GiveUp: {reason: I cannot find the cause.}]
fix-escalation:
  - call: [Write: {file_path: answer.txt, content: "42"}]
  - say: The answer is 42 now.
fix-review: [say: '{"findings": []}']
