description: A disruption budget forbids the eviction, and the replacement is launched at once all the same.
duration: 30m
manifests:
  - ../manifests/base.yaml
  - ../manifests/zone-fallback.yaml
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: web}}}}
timeline:
  - {at: 3m, fault: {kind: SpotInterruption, count: 1}}
  - at: 3m5s
    expect: [{measure: launches, since: 3m, equals: 1}, {measure: evictions, equals: 0}]
expect:
  - {measure: launches, equals: 3}
  - {measure: runningPods, equals: 2}
