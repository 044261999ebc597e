description: EC2 announces maintenance. A pod that no budget lets go is deleted in time, and has a node to go to.
duration: 1h
manifests:
  - ../manifests/base.yaml
  - ../manifests/fleet.yaml
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: app}}}}
timeline:
  - {at: 5m, fault: {kind: Maintenance, delay: 30m, count: 1}}
  - at: 30m
    expect: [{measure: launches, equals: 10}, {measure: conditions, where: {type: Drained, reason: Blocked}, equals: 1}]
  - at: 34m50s
    expect: [{measure: events, where: {kind: Pod, reason: Disrupted}, equals: 1}, {measure: runningPods, equals: 10}]
expect:
  - {measure: launches, equals: 11}
  - {measure: instances, equals: 10}
  - {measure: longestWaitSeconds, since: 5m, atMost: 2}
