description: The node role may not join the cluster at first. Its instances are ended, and the next ones join.
duration: 60m
manifests: [../manifests/base.yaml, ../manifests/workers.yaml]
timeline:
  - {at: 0s, fault: {kind: NoAccessEntry, for: 5m}}
expect:
  - {measure: events, where: {kind: NodeClaim, reason: FailedLaunch, contains: RegistrationTimeout}, equals: 4}
  - {measure: instances, equals: 4}
  - {measure: runningPods, equals: 4}
