description: An instance dies unannounced. Its Node goes quiet after 50 seconds, and its pod gets a new one with no grace.
duration: 30m
manifests: [../manifests/base.yaml, ../manifests/workers.yaml]
timeline:
  - {at: 3m, fault: {kind: Terminate, count: 1}}
  - at: 4m
    expect: [{measure: events, where: {reason: DisruptionTerminating, contains: no longer running}, equals: 1}]
  - at: 6m
    expect: [{measure: runningPods, equals: 4}]
expect:
  - {measure: launches, equals: 5}
  - {measure: claims, equals: 4}
  - {measure: nodes, equals: 4}
