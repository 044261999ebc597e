bindDelay: 500ms
clockSkew: [-2s]
description: A pod keeps the node that was bought for it while its own, which is being deleted, has no claim.
detachTime: 20s
duration: 4h
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}]}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m5.2xlarge, g5.xlarge, c5.4xlarge, c5.xlarge, m5.large]}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 1Gi}}}], nodeSelector: {karpenter.sh/capacity-type: on-demand}, terminationGracePeriodSeconds: 90}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 2, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 3Gi}}}], preemptionPolicy: Never}}}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: ebs.csi.aws.com, volumeBindingMode: WaitForFirstConsumer}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2, selector: {matchLabels: {app: db}}, serviceName: db, template: {metadata: {labels: {app: db}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 3Gi}}}], terminationGracePeriodSeconds: 90, tolerations: [{key: special, operator: Exists}]}}, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: disk}}]}}
podStartTime: 5s
seed: 22570
timeline:
  - {at: 4m37s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 0}}
  - {afterWrites: 11, at: 5m37s, flakyApi: {for: 5m, percent: 100}}
  - {afterWrites: 9, at: 6m4s, delete: {count: 1, force: true, kind: NodeClaim, name: '*'}, optional: true}
  - {at: 7m33s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {}}}}
  - {at: 7m33s, delete: {count: 1, force: true, kind: NodePool, name: '*'}, optional: true}
volumeTime: 1m
endsOnceSettledFor: 8m
