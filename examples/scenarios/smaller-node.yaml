description: Nodes have a tenth less memory than expected. The pod that needed it runs on the second launch.
duration: 40m
manifests: [../manifests/base.yaml, ../manifests/snug.yaml]
timeline:
  - {at: 0s, fault: {kind: SmallerNode, percent: 10}}
  - at: 2m
    expect: [{measure: runningPods, equals: 1}]
expect:
  - {measure: launches, equals: 2}
  - {measure: instances, equals: 1}
  - {measure: events, where: {kind: NodeClaim, reason: FailedConsistencyCheck, contains: smaller}, equals: 1}
