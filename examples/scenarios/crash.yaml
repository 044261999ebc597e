description: The controller is killed in mid-launch and in mid-drain. Nothing leaks, and nothing is launched twice.
duration: 35m
manifests: [../manifests/base.yaml, ../manifests/workers.yaml]
timeline:
  - {at: 0s, fault: {kind: LostReply, action: CreateFleet, for: 15s}}
  - {at: 10s, crash: {for: 10s}}
  - at: 3m
    expect: [{measure: runningPods, equals: 4}, {measure: instances, equals: 4}]
  - {at: 3m, scale: {name: worker, replicas: 1}}
  - {at: 3m33s, crash: {for: 1m}}
expect:
  - {measure: launches, equals: 4}
  - {measure: instances, equals: 1}
  - {measure: claims, equals: 1}
