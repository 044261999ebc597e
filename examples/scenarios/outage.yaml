description: Launches in the primary pool's zone get no answer and have no effect. Their pods move on at launchTimeout.
duration: 35m
manifests: [../manifests/base.yaml, ../manifests/zone-fallback.yaml]
timeline:
  - {at: 0s, fault: {kind: Outage, action: CreateFleet, match: {zone: us-east-1a}, for: 5m}}
expect:
  - {measure: secondsToLaunch, where: {nodePool: fallback}, atLeast: 30, atMost: 40}
  - {measure: runningPods, equals: 2}
  - {measure: launches, equals: 2}
  - {measure: claims, equals: 2}
