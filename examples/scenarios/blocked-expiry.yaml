description: A node expires while a budget pins one of its pods. The others move, and that one gets no node until it can.
duration: 30m
bootTime: 5s
manifests: [../manifests/base.yaml, ../manifests/blocked-expiry.yaml]
timeline:
  - at: 2m55s
    expect:
      - {measure: launches, equals: 2}
      - {measure: runningPods, equals: 5}
      - {measure: evictions, equals: 4}
      - {measure: conditions, where: {type: Drained, reason: Blocked, contains: PodDisruptionBudget db}, equals: 1}
  - {at: 2m55s, delete: {kind: PodDisruptionBudget, name: db}}
  - at: 3m3s
    expect: [{measure: launches, equals: 2}, {measure: evictions, equals: 5}]
expect:
  - {measure: instances, atMost: 2}
