description: Pods get nodes. When the pods go, so do the nodes, one at a time as the budget says.
duration: 30m
manifests: [../manifests/base.yaml, ../manifests/workers.yaml]
timeline:
  - at: 2m
    expect: [{measure: runningPods, equals: 4}, {measure: launches, equals: 4}]
  - {at: 3m, scale: {name: worker, replicas: 0}}
  - at: 3m25s
    expect: [{measure: instances, equals: 4}]
expect:
  - {measure: launches, equals: 4}
  - {measure: instances, equals: 0}
  - {measure: nodes, equals: 0}
  - {measure: claims, equals: 0}
