description: The daemons take every pod slot of the smallest types, so one t3.small is launched.
duration: 30m
manifests: [../manifests/base.yaml, ../manifests/daemon-overhead.yaml]
expect:
  - {measure: launches, equals: 1}
  - {measure: launches, where: {instanceType: t3.small}, equals: 1}
  - {measure: runningPods, equals: 1}
