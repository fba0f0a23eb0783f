# swarm run examples/write-and-review.yaml --input topic="how errors are handled"
description: Research, write and review, revising until the reviewer is content
steps:
  research:
    agent: Explore
    prompt: "Find out all that this repository shows about: {{ inputs.topic }}"
  write:
    needs: [research]
    prompt: |
      Reply with one page about {{ inputs.topic }}, from these notes. Change no file.

      {{ research.result }}
      {% if round > 1 %}
      Your last draft:
      {{ write.result }}

      What the reviewer wants changed:
      {{ review.result }}
      {% endif %}
  review:
    needs: [write]
    agent: Explore
    prompt: |
      Check this page against the repository. If it is true and clear, reply only OK. If not, reply
      REVISE and say what to change.

      {{ write.result }}
    repeat: {from: write, while: "'REVISE' in review.result", max_rounds: 3}
output: "{{ write.result }}"
