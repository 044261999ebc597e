description: Two of ten kubelets stop for good. Their nodes go once they are empty, though together they exceed the budget.
duration: 1h
manifests: [../manifests/base.yaml, ../manifests/workers.yaml]
timeline:
  - {at: 0s, scale: {name: worker, replicas: 10}}
  - {at: 3m, fault: {kind: KubeletRestart, count: 2}}
  - {at: 20m, scale: {name: worker, replicas: 0}}
expect:
  - {measure: instances, equals: 0}
