description: A slow GPU node's kubelet restarts before it is initialized, and again afterwards. It gets no twin.
duration: 40m
manifests: [../manifests/base.yaml, ../manifests/slow-gpu-boot.yaml]
timeline:
  - {at: 0s, fault: {kind: SlowBoot, delay: 2m}}
  - {at: 1m30s, fault: {kind: KubeletRestart, down: 1m, delay: 1m}}
  - {at: 5m, fault: {kind: KubeletRestart, down: 1m, delay: 2m, retaint: true}}
  - at: 5m10s
    apply:
      - apiVersion: v1
        kind: Pod
        metadata: {name: exporter}
        spec:
          tolerations: [{key: nvidia.com/gpu, operator: Exists}]
          containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]
expect:
  - {measure: launches, equals: 1}
  - {measure: instances, equals: 1}
  - {measure: pendingPods, equals: 0}
