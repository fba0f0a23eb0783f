# swarm run examples/security-review.yaml --input path=src
description: A security review of a whole repository, a reader for each file
inputs:
  path: .
steps:
  files:
    run: git grep -Il '' -- {{ inputs.path }}
  review:
    needs: [files]
    for_each: files.lines
    agent: Explore
    retries: 1
    prompt: |
      Review {{ item }} for security flaws: injection, missing authorisation, leaked secrets, unsafe
      handling of paths or input. Follow calls into other files where you must. Report each flaw with
      its file, line and how it could be abused. If there is none, reply only CLEAN.
  report:
    needs: [review]
    agent: Explore
    prompt: |
      These are findings from a review of {{ files.lines | length }} files. Check each against the code,
      drop those that do not hold, and write up the rest, the most severe first.

      {{ review.results | reject('eq', 'CLEAN') | join('\n\n') }}
output: "{{ report.result }}"
