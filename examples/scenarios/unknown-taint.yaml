description: Nodes come up with a taint that their pool does not declare. Tries back off until the cause is gone.
duration: 3h
manifests: [../manifests/base.yaml, ../manifests/snug.yaml]
timeline:
  - {at: 0s, fault: {kind: UnknownTaint}}
  - at: 10m
    expect:
      - {measure: launches, equals: 1}
      - {measure: events, where: {kind: NodePool, type: Warning, contains: example.com/unknown}, atLeast: 1}
  - at: 1h
    expect: [{measure: launches, atMost: 3}]
  - {at: 1h, fault: {kind: Clear}}
expect:
  - {measure: runningPods, equals: 1}
  - {measure: instances, equals: 1}
