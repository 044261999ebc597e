bootTime: 10s
clockSkew: [-2s, -20s]
description: A static node expires, and takes with it the zone that held a spread back.
duration: 4h
endsOnceSettledFor: 8m
expect: [{equals: 0, measure: overlaps}, {equals: 0, measure: panics}, {atLeast: 480, measure: settledSeconds}]
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 10%}], consolidateAfter: 30s, consolidationPolicy: WhenEmptyOrUnderutilized}, limits: {nodes: 3}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m6g.large, c5.4xlarge, m5.large, c5.xlarge, m6g.xlarge, c5.large, r5.xlarge, g5.xlarge, m5.2xlarge]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a]}]}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {disruption: {budgets: [{nodes: 50%}, {duration: 5m, nodes: '0', schedule: 5 * * * *}], consolidateAfter: 30s, consolidationPolicy: WhenEmptyOrUnderutilized}, limits: {cpu: 8}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}], taints: [{effect: NoSchedule, key: special}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 2, selector: {matchLabels: {app: app0}}, template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 5m}, labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 256Mi}}}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app0}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: ebs.csi.aws.com, volumeBindingMode: WaitForFirstConsumer}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 1, selector: {matchLabels: {app: db}}, serviceName: db, template: {metadata: {labels: {app: db}}, spec: {containers: [{image: pause, name: main, resources: {limits: {nvidia.com/gpu: '1'}, requests: {cpu: 1500m, memory: 3Gi}}}], tolerations: [{key: special, operator: Exists}]}}, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: disk}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: fixed}, spec: {replicas: 1, template: {spec: {expireAfter: 12m, nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [g5.xlarge, c5.4xlarge, c5.large, m5.large, m6g.large, c5.xlarge, m6g.xlarge, r5.xlarge]}]}}}}
  - {apiVersion: v1, kind: PodTemplate, metadata: {name: spare}, template: {spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '1'}}}]}}}
  - {apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: spare}, spec: {podTemplateRef: {name: spare}, replicas: 2}}
replicas: 2
seed: 11041
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 1m, registrationTimeout: 4m}, disruption: {drainOnRebalance: true}, features: {capacityBuffer: true, nodeOverlay: true, staticCapacity: true}, leases: {duration: 50s, pollInterval: 5s}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 30s, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
timeline:
  - {at: 0s, delete: {count: 1, kind: Node, name: '*'}, optional: true}
  - {afterWrites: 13, at: 3s, optional: true, stop: {for: 0s, replica: all}}
  - {afterWrites: 2, at: 30s, optional: true, panic: {actor: pool, replica: leader}}
  - {at: 10m20s, optional: true, patch: {count: 1, kind: EC2NodeClass, name: '*', with: {spec: {tags: {release: '571'}}}}}
  - {at: 10m20s, flakyApi: {for: 5s, percent: 100}}
  - {at: 10m21s, crash: {for: 5m, replica: follower}, optional: true}
  - {at: 10m30s, fault: {kind: Impaired}}
  - {at: 12m14s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {limits: {cpu: 20}}}}}
  - {at: 12m14s, crash: {for: 0s, replica: leader}, optional: true}
  - {at: 12m44s, fault: {for: 20s, kind: UnknownTaint}}
watchDelay: 1s
watchReplayPercent: 20
