description: The primary pool's zone loses its instances and has no more. The fallback pool serves until it recovers.
duration: 45m
manifests: [../manifests/base.yaml, ../manifests/zone-fallback.yaml]
timeline:
  - at: 2m
    expect: [{measure: launches, where: {nodePool: primary}, equals: 2}]
  - {at: 3m, fault: {kind: NoCapacity, match: {zone: us-east-1a}, for: 10m}}
  - {at: 3m, fault: {kind: Terminate, match: {zone: us-east-1a}}}
  - at: 8m
    expect:
      - {measure: secondsToLaunch, since: 3m, where: {nodePool: fallback}, atMost: 10}
      - {measure: instances, where: {nodePool: fallback}, equals: 2}
      - {measure: runningPods, equals: 2}
      - {measure: events, where: {kind: NodeClaim, reason: InsufficientCapacityError}, atLeast: 1}
      - {measure: events, where: {kind: NodePool, reason: FailedLaunch, contains: us-east-1a}, atLeast: 1}
      - {measure: events, where: {kind: Pod, reason: FailedLaunch, contains: until}, atLeast: 1}
  - {at: 17m, scale: {name: web, replicas: 4}}
expect:
  - {measure: launches, since: 17m, where: {nodePool: primary}, equals: 2}
  - {measure: launches, equals: 6}
  - {measure: runningPods, equals: 4}
