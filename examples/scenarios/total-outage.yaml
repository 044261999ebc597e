description: All of AWS is away for ten minutes. No node is lost, and new pods are served once it is back.
duration: 45m
manifests: [../manifests/base.yaml, ../manifests/workers.yaml]
timeline:
  - {at: 2m, fault: {kind: Outage, for: 10m}}
  - {at: 3m, scale: {name: worker, replicas: 6}}
  - at: 11m
    expect: [{measure: runningPods, equals: 4}]
  - at: 18m
    expect: [{measure: runningPods, equals: 6}]
expect:
  - {measure: launches, equals: 6}
  - {measure: claims, equals: 6}
