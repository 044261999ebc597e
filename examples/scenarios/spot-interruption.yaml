description: A spot instance gets its notice. Its pod is evicted, and has a new node before the instance ends.
duration: 30m
manifests: [../manifests/base.yaml, ../manifests/zone-fallback.yaml]
timeline:
  - {at: 3m, fault: {kind: SpotInterruption, count: 1}}
  - at: 3m5s
    expect:
      - {measure: events, where: {reason: SpotInterrupted}, equals: 1}
      - {measure: evictions, atLeast: 1}
      - {measure: launches, since: 3m, equals: 1}
  - at: 4m
    expect: [{measure: runningPods, equals: 2}]
expect:
  - {measure: launches, equals: 3}
  - {measure: instances, equals: 2}
