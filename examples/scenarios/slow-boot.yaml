description: A GPU node reports its device and sheds its startup taint eight minutes late. It gets no twin.
duration: 40m
manifests: [../manifests/base.yaml, ../manifests/slow-gpu-boot.yaml]
timeline:
  - {at: 0s, fault: {kind: SlowBoot, delay: 8m}}
expect:
  - {measure: launches, equals: 1}
  - {measure: longestWaitSeconds, atLeast: 480}
  - {measure: runningPods, equals: 1}
