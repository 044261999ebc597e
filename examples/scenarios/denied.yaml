description: The IAM policy lacks RunInstances. The dry run shows that on the class, before any launch is tried.
duration: 35m
manifests: [../manifests/base.yaml]
timeline:
  - {at: 0s, fault: {kind: Denied, action: RunInstances, for: 5m}}
  - {at: 2m, apply: [../manifests/fleet.yaml]}
  - at: 4m
    expect:
      - {measure: conditions, where: {kind: EC2NodeClass, type: ValidationSucceeded, reason: RunInstancesAuthCheckFailed}, equals: 1}
      - {measure: claims, equals: 0}
expect:
  - {measure: runningPods, equals: 10}
  - {measure: launches, equals: 10}
