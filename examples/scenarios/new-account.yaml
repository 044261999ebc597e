description: An account is put right step by step. Its quota is too small, it may launch no spot, and no notice reaches its queue.
duration: 45m
manifests: [../manifests/base.yaml, ../manifests/workers.yaml]
timeline:
  - {at: 0s, fault: {kind: VcpuQuota, count: 4, for: 10m}}
  - {at: 0s, fault: {kind: NoSpotRole, for: 10m}}
  - {at: 0s, fault: {kind: RuleDisabled, for: 10m}}
  - at: 9m
    expect:
      - {measure: runningPods, equals: 2}
      - {measure: events, where: {reason: FailedScheduling, contains: VcpuLimitExceeded}, atLeast: 2}
expect:
  - {measure: launches, equals: 4}
  - {measure: runningPods, equals: 4}
