bindDelay: 3s
description: A pod that tolerates every taint gets its EBS volume in the zone of a bystander.
detachTime: 20s
duration: 4h
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: ebs.csi.aws.com, volumeBindingMode: WaitForFirstConsumer}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {selector: {matchLabels: {app: db}}, serviceName: db, template: {metadata: {labels: {app: db}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 256Mi}}}], tolerations: [{operator: Exists}]}}, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: disk}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: fixed}, spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a, us-east-1b, us-east-1c]}]}}}}
  - {apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: savings}, spec: {priceAdjustment: -30%, requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}]}}
podStartTime: 30s
seed: 24280
settings: {features: {capacityBuffer: true, nodeOverlay: true, staticCapacity: true}}
timeline:
  - {afterWrites: 3, at: 0s, bystander: {kind: Unmanaged}, optional: true}
volumeTime: 3m
endsOnceSettledFor: 8m
