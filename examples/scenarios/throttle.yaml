description: EC2 throttles launches for 20 seconds, and the same claims get their instances afterwards.
duration: 30m
manifests: [../manifests/base.yaml, ../manifests/workers.yaml]
timeline:
  - {at: 0s, fault: {kind: Throttle, action: CreateFleet, for: 20s}}
expect:
  - {measure: secondsToLaunch, atLeast: 19, atMost: 35}
  - {measure: launches, equals: 4}
  - {measure: events, where: {reason: FailedLaunch}, equals: 0}
  - {measure: runningPods, equals: 4}
