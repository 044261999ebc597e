description: A pool stops at its limit of 20 CPUs, and tells the pods that are left why.
duration: 30m
manifests: [../manifests/base.yaml, ../manifests/workers.yaml]
timeline:
  - {at: 2s, scale: {name: worker, replicas: 9}}
  - {at: 4s, scale: {name: worker, replicas: 13}}
expect:
  - {measure: launches, equals: 10}
  - {measure: pendingPods, equals: 3}
  - {measure: events, where: {reason: FailedScheduling, contains: limits of pool workers}, atLeast: 3}
