description: EC2 advises that a spot instance is at risk, and the settings say to leave it.
duration: 30m
settings: {disruption: {drainOnRebalance: true}}
manifests: [../manifests/base.yaml, ../manifests/zone-fallback.yaml]
timeline:
  - {at: 3m, fault: {kind: RebalanceAdvice, count: 1}}
expect:
  - {measure: launches, since: 3m, equals: 1}
  - {measure: evictions, equals: 1}
  - {measure: instances, equals: 2}
  - {measure: runningPods, equals: 2}
