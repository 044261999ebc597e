description: Claims are deleted while a disruption budget allows no eviction. The nodes stay, and get no twins, until it goes.
duration: 1h
manifests:
  - ../manifests/base.yaml
  - ../manifests/workers.yaml
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: worker}, spec: {minAvailable: 4, selector: {matchLabels: {app: worker}}}}
timeline:
  - {at: 2m, delete: {kind: NodeClaim, name: "*"}}
  - at: 20m
    expect:
      - {measure: launches, equals: 4}
      - {measure: evictions, equals: 0}
      - {measure: conditions, where: {type: Drained, reason: Blocked, contains: PodDisruptionBudget}, equals: 4}
  - {at: 20m, delete: {kind: PodDisruptionBudget, name: worker}}
expect:
  - {measure: launches, equals: 8}
  - {measure: instances, equals: 4}
  - {measure: runningPods, equals: 4}
