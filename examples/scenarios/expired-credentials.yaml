description: The credentials expire for a while. The class stays Ready, and launches go on once they are renewed.
duration: 35m
manifests: [../manifests/base.yaml, ../manifests/fleet.yaml]
timeline:
  - {at: 3m, fault: {kind: ExpiredCredentials, for: 4m}}
  - {at: 4m, scale: {name: app, replicas: 12}}
  - at: 6m
    expect: [{measure: conditions, where: {kind: EC2NodeClass, type: Ready, status: "True"}, equals: 1}]
expect:
  - {measure: runningPods, equals: 12}
  - {measure: launches, equals: 12}
