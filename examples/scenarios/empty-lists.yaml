description: AWS lists nothing for ten minutes, during which the kubelets restart. No node is taken for gone, or for drifted.
duration: 50m
manifests: [../manifests/base.yaml, ../manifests/workers.yaml]
timeline:
  - {at: 10m, fault: {kind: EmptyLists, for: 10m}}
  - {at: 12m, fault: {kind: KubeletRestart, down: 2m}}
expect:
  - {measure: launches, equals: 4}
  - {measure: instances, equals: 4}
  - {measure: evictions, equals: 0}
  - {measure: runningPods, equals: 4}
