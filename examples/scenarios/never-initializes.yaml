description: A GPU node never reports its device, and is replaced at its deadline.
duration: 1h
settings: {claim: {initializationTimeout: 10m}}
manifests: [../manifests/base.yaml, ../manifests/slow-gpu-boot.yaml]
timeline:
  - {at: 0s, fault: {kind: SlowBoot, delay: 24h, for: 1m}}
  - at: 10m
    expect: [{measure: launches, equals: 1}]
expect:
  - {measure: events, where: {kind: NodePool, contains: InitializationTimeout}, equals: 1}
  - {measure: launches, equals: 2}
  - {measure: instances, equals: 1}
  - {measure: runningPods, equals: 1}
