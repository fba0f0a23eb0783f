# Scripted replies that show a lead using Map, a team and its board. In a copy of examples/bakery:
#   swarm start --model script/PATH/lead-at-scale.yaml "Plan tomorrow's baking"
lead:
  - call: [Map: {prompt: "Say in one line what {} holds.", glob: "*.txt"}]
  - call: [TeamCreate: {teammates: [buyer, baker]}]
  - call:
      - TaskCreate: {subject: List what must be bought}
      - TaskCreate: {subject: Plan the ovens, blocked_by: [1]}
  - say: The team is at work.
  - call: [TeamDelete: {}]
  - say: The flour is ordered, and the ovens are planned.
"item-*": [say: It holds a short list.]
buyer:
  - call: [TaskClaim: {id: 1}]
  - call: [TaskUpdate: {id: 1, status: completed}]
  - say: We need flour.
baker:
  - call: [TaskClaim: {id: 2}]
  - call: [TaskUpdate: {id: 2, status: completed}]
  - say: Bread first, then the buns.
