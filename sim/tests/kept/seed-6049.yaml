description: Random, from seed 6049.
seed: 6049
duration: 3h
bootTime: 40s
endsOnceSettledFor: 8m
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
replicas: 2
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 1m, registrationTimeout: 4m}, disruption: {expiryLead: 5m}, leases: {duration: 50s, pollInterval: 5s}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 30s, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
watchDelay: 4s
watchReplayPercent: 2
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 50%}, {nodes: '0', reasons: [Empty]}], consolidateAfter: 30s, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, m5.2xlarge, m5.large, m6g.large, m6g.xlarge, g5.xlarge, c5.xlarge, r5.xlarge, c5.4xlarge]}], terminationGracePeriod: 5m}}, weight: 10}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {disruption: {budgets: [{nodes: '2'}], consolidateAfter: 30s, consolidationPolicy: Balanced}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large, r5.xlarge, c5.large, g5.xlarge, c5.4xlarge, m6g.xlarge, m5.2xlarge]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 5, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 3Gi}}}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 1, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 3Gi}}}], nodeSelector: {topology.kubernetes.io/zone: us-east-1b}, tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: db}}}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: ebs.csi.aws.com, volumeBindingMode: WaitForFirstConsumer}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 3, selector: {matchLabels: {app: db}}, serviceName: db, template: {metadata: {labels: {app: db}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 256Mi}}}], nodeSelector: {kubernetes.io/arch: amd64}, tolerations: [{key: special, operator: Exists}]}}, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: disk}}]}}
timeline:
  - {afterWrites: 8, at: 0s, crash: {for: 0s, replica: leader}, optional: true}
  - {afterWrites: 11, at: 1m, fault: {code: InternalError, for: 5m, kind: LaunchError}}
  - {at: 6m36s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {template: {spec: {requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m6g.large, m6g.xlarge, g5.xlarge, c5.xlarge, m5.2xlarge, c5.large, m5.large, r5.xlarge]}]}}}}}}
  - {afterWrites: 11, at: 6m36s, optional: true, panic: {actor: instances, replica: follower}}
  - {at: 6m36s, optional: true, panic: {actor: provisioner, replica: all}}
  - {afterWrites: 11, at: 6m39s, optional: true, panic: {actor: index, replica: leader}}
  - {at: 8m28s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 1}}
  - {at: 8m28s, delete: {count: 1, kind: Node, name: '*'}, optional: true}
  - {at: 8m31s, delete: {count: 1, force: true, kind: NodeClaim, name: '*'}, optional: true}
  - {afterWrites: 2, at: 8m58s, delete: {count: 1, kind: Node, name: '*'}, optional: true}
expect:
  - {equals: 0, measure: overlaps}
  - {equals: 0, measure: panics}
  - {atLeast: 480, measure: settledSeconds}
