description: A booting GPU node's kubelet stops for good. One more instance is launched, after the grace of five minutes.
duration: 2h
manifests: [../manifests/base.yaml, ../manifests/slow-gpu-boot.yaml]
timeline:
  - {at: 0s, fault: {kind: SlowBoot, delay: 2m}}
  - {at: 1m30s, fault: {kind: KubeletRestart}}
  - at: 6m25s
    expect: [{measure: launches, equals: 1}]
  - at: 6m45s
    expect: [{measure: launches, equals: 2}]
expect:
  - {measure: launches, equals: 2}
  - {measure: instances, equals: 1}
  - {measure: runningPods, equals: 1}
