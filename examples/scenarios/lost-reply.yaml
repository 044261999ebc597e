description: For a minute CreateFleet works and never answers. Each launch is settled by its token, and none is repeated.
duration: 30m
manifests: [../manifests/base.yaml, ../manifests/workers.yaml]
timeline:
  - {at: 0s, fault: {kind: LostReply, action: CreateFleet, for: 1m}}
expect:
  - {measure: launches, equals: 4}
  - {measure: instances, equals: 4}
  - {measure: runningPods, equals: 4}
