description: Nodes run a static pod that no manifest tells of. The second node has room for it.
duration: 40m
manifests: [../manifests/base.yaml, ../manifests/snug.yaml]
timeline:
  - {at: 0s, fault: {kind: UnknownDaemon, percent: 10}}
  - at: 2m
    expect: [{measure: runningPods, equals: 1}]
expect:
  - {measure: launches, equals: 2}
  - {measure: instances, equals: 1}
  - {measure: events, where: {kind: NodeClaim, reason: FailedConsistencyCheck, contains: static pods}, equals: 1}
