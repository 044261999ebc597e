# Needs the feature gates StaticCapacity, NodeOverlay and CapacityBuffer.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: fixed}
spec:
  replicas: 2
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      taints: [{key: fixed, effect: NoSchedule}]
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [t3.medium]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: elastic}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large, c5.large]}
---
# With a savings plan, the m5 family is cheaper than its list price.
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: {name: savings}
spec:
  requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [m5]}]
  priceAdjustment: -30%
---
apiVersion: v1
kind: PodTemplate
metadata: {name: job}
template:
  spec:
    containers: [{name: main, image: pause, resources: {requests: {cpu: 1500m, memory: 1Gi}}}]
---
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata: {name: jobs}
spec: {podTemplateRef: {name: job}, replicas: 2}
