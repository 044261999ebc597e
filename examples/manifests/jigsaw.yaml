# Sixty pods that fill twenty nodes exactly. Apply with base.yaml.
# kube-scheduler would spread them, and strand some.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: jigsaw}
spec:
  disruption: {consolidateAfter: Never}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.xlarge]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: bit, namespace: default}
spec:
  replicas: 20
  selector: {matchLabels: {app: bit}}
  template:
    metadata: {labels: {app: bit}}
    spec:
      containers: [{name: main, image: pause, resources: {requests: {cpu: 740m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: chunk, namespace: default}
spec:
  replicas: 20
  selector: {matchLabels: {app: chunk}}
  template:
    metadata: {labels: {app: chunk}}
    spec:
      containers: [{name: main, image: pause, resources: {requests: {cpu: 1110m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: slab, namespace: default}
spec:
  replicas: 20
  selector: {matchLabels: {app: slab}}
  template:
    metadata: {labels: {app: slab}}
    spec:
      containers: [{name: main, image: pause, resources: {requests: {cpu: 1850m}}}]
