bindDelay: 500ms
bootTime: 70s
description: A node is consolidated while pods wait for a pool that backs off, and the pool's price then rises for them.
detachTime: 2s
duration: 4h
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, m6g.xlarge, m5.2xlarge, c5.xlarge]}]}}}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 300m}}}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 6, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 1Gi}}}], tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 6, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 1Gi}}}], preemptionPolicy: Never, tolerations: [{key: special, operator: Exists}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app1}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app2}, spec: {replicas: 3, selector: {matchLabels: {app: app2}}, template: {metadata: {labels: {app: app2}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 1Gi}}}], tolerations: [{key: special, operator: Exists}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app2}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}]}}}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: rancher.io/local-path, volumeBindingMode: WaitForFirstConsumer}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2, selector: {matchLabels: {app: db}}, serviceName: db, template: {metadata: {labels: {app: db}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 3Gi}}}], priority: 1000}}, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: disk}}]}}
podStartTime: 5s
replicas: 2
seed: 26046
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 2m, registrationTimeout: 4m}, leases: {duration: 50s, pollInterval: 5s}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 30s, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
timeline:
  - {at: 1m24s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {disruption: {budgets: [{nodes: 50%}, {nodes: '0', reasons: [Empty]}], consolidateAfter: 0s, consolidationPolicy: WhenEmptyOrUnderutilized}}}}}
  - {at: 1m54s, fault: {announced: false, count: 2, delay: 10s, kind: Maintenance}}
  - {at: 7m50s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 7}}
  - {at: 8m50s, fault: {announced: false, kind: Terminate}}
  - {at: 9m, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 10}}
  - {at: 9m10s, fault: {code: UnauthorizedOperation, for: 1m, kind: LaunchError}}
volumeTime: 1m
watchDelay: 4s
endsOnceSettledFor: 8m
