description: Claims are removed by force, finalizers and all. Their instances are collected, and their pods get new ones.
duration: 30m
manifests: [../manifests/base.yaml, ../manifests/workers.yaml]
timeline:
  - {at: 2m, delete: {kind: NodeClaim, name: "*", force: true}}
expect:
  - {measure: launches, equals: 8}
  - {measure: instances, equals: 4}
  - {measure: nodes, equals: 4}
  - {measure: runningPods, equals: 4}
