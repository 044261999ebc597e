description: Pods with volumes get nodes in their volumes' zone, and no more volumes to a node than it can attach.
duration: 35m
manifests: [../manifests/base.yaml, ../manifests/volumes.yaml]
timeline:
  - {at: 5m, fault: {kind: Terminate, count: 1}}
expect:
  - {measure: launches, where: {zone: us-east-1b}, equals: 3}
  - {measure: launches, equals: 3}
  - {measure: runningPods, equals: 30}
