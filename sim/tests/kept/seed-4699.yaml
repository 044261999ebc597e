description: Random, from seed 4699.
seed: 4699
duration: 3h
bootTime: 40s
clockSkew: [-90s]
endsOnceSettledFor: 8m
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
replicas: 1
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 1m, registrationTimeout: 4m}, disruption: {drainOnRebalance: true}, leases: {duration: 50s, pollInterval: 5s}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 2m, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
watchDelay: 1s
watchReplayPercent: 2
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox-interruptible}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 10%}], consolidateAfter: 30s, consolidationPolicy: WhenEmpty}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large, c5.4xlarge, g5.xlarge, c5.large, m5.2xlarge, r5.xlarge]}], terminationGracePeriod: 5m}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {disruption: {budgets: [{nodes: 50%}, {duration: 5m, nodes: '0', schedule: 5 * * * *}], consolidateAfter: 0s, consolidationPolicy: WhenEmptyOrUnderutilized}, limits: {memory: 48Gi}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.4xlarge, g5.xlarge, m5.2xlarge, c5.xlarge, r5.xlarge, c5.large, m5.large]}]}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool2}, spec: {disruption: {budgets: [{nodes: '2'}], consolidateAfter: 2m, consolidationPolicy: WhenEmpty}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m6g.xlarge, g5.xlarge]}], taints: [{effect: NoSchedule, key: special}]}}}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 50m}}}], tolerations: [{operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 2, selector: {matchLabels: {app: app0}}, template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}, labels: {app: app0}}, spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app0}}, topologyKey: kubernetes.io/hostname}]}}, containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 256Mi}}}], tolerations: [{key: special, operator: Exists}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app0}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 4, selector: {matchLabels: {app: app1}}, template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}, labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 3Gi}}}]}}}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: ebs.csi.aws.com, volumeBindingMode: WaitForFirstConsumer}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2, selector: {matchLabels: {app: db}}, serviceName: db, template: {metadata: {labels: {app: db}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 1Gi}}}], nodeSelector: {karpenter.sh/capacity-type: on-demand}, tolerations: [{key: special, operator: Exists}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: db}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: disk}}]}}
timeline:
  - {afterWrites: 13, at: 1s, optional: true, stop: {for: 0s, replica: leader}}
  - {afterWrites: 1, at: 3s, delete: {count: 1, force: true, kind: NodeClaim, name: '*'}, optional: true}
  - {afterWrites: 10, at: 1m, delete: {count: 1, force: true, kind: Node, name: '*'}, optional: true}
  - {at: 4m42s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 2}}
  - {afterWrites: 7, at: 4m42s, fault: {kind: Clear}}
  - {at: 5m42s, optional: true, stop: {for: 5m, replica: leader}}
  - {at: 11m4s, optional: true, patch: {count: 1, kind: EC2NodeClass, name: '*', with: {spec: {tags: {release: '661'}}}}}
  - {afterWrites: 6, at: 11m34s, fault: {for: 5s, kind: Throttle}}
  - {at: 11m48s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {template: {metadata: {labels: {release: '972'}}}}}}}
  - {afterWrites: 19, at: 11m48s, fault: {kind: ReservationEnds}}
  - {at: 11m58s, crash: {for: 0s, replica: leader}, optional: true}
  - {at: 13m, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 4}}
  - {at: 13m, delete: {count: 1, kind: Node, name: '*'}, optional: true}
  - {afterWrites: 11, at: 13m3s, delete: {count: 1, kind: Node, name: '*'}, optional: true}
  - {afterWrites: 10, at: 14m, fault: {kind: Impaired}}
expect:
  - {equals: 0, measure: overlaps}
  - {equals: 0, measure: panics}
  - {atLeast: 480, measure: settledSeconds}
