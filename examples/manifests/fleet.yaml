# Ten pods that each fill an m5.large, in a pool that may disrupt three nodes at once.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: fleet}
spec:
  disruption: {consolidateAfter: 30s, budgets: [{nodes: "3"}]}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      expireAfter: Never
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: 10
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      containers: [{name: main, image: pause, resources: {requests: {cpu: 1500m, memory: 1Gi}}}]
