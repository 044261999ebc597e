description: The on-demand quota is used up, and a lone pool keeps trying until it is raised.
duration: 40m
manifests: [../manifests/base.yaml, ../manifests/web.yaml]
timeline:
  - {at: 0s, fault: {kind: LaunchError, code: VcpuLimitExceeded, match: {capacityType: on-demand}, for: 10m}}
  - at: 9m
    expect:
      - {measure: launches, equals: 0}
      - {measure: events, where: {reason: FailedScheduling, contains: VcpuLimitExceeded}, atLeast: 6}
  - at: 15m
    expect: [{measure: runningPods, equals: 6}]
