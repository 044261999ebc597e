description: EC2 doubts the credentials for a minute, and then answers slowly. The class stays Ready, and no launch fails.
duration: 40m
manifests: [../manifests/base.yaml, ../manifests/workers.yaml]
timeline:
  - {at: 3m, fault: {kind: CallError, code: AuthFailure, for: 1m}}
  - at: 3m50s
    expect: [{measure: conditions, where: {kind: EC2NodeClass, type: Ready, status: "True"}, equals: 1}]
  - {at: 5m, fault: {kind: SlowCalls, delay: 8s, for: 3m}}
  - {at: 5m, scale: {name: worker, replicas: 6}}
expect:
  - {measure: launches, equals: 6}
  - {measure: events, where: {reason: FailedLaunch}, equals: 0}
