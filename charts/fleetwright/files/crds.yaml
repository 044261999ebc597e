apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepools.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: NodePool
    listKind: NodePoolList
    plural: nodepools
    singular: nodepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.spec.nodeClassRef.name
      name: NodeClass
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    - jsonPath: .status.resources.cpu
      name: CPU
      priority: 1
      type: string
    - jsonPath: .status.resources.memory
      name: Memory
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A family of nodes that may be launched for pending pods.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: >-
              What the pool's nodes are like, how many there may be, and when they may be
              removed.
            properties:
              disruption:
                default:
                  consolidateAfter: 0s
                description: When nodes may be removed, and how many at once.
                properties:
                  budgets:
                    default:
                    - nodes: 10%
                    description: >-
                      Caps on how many nodes are disrupted at once. The lowest of those in force
                      applies.
                    items:
                      properties:
                        duration:
                          description: How long the budget stays in force each time, in hours and minutes.
                          pattern: ^((([0-9]+(h|m))|([0-9]+h[0-9]+m))(0s)?)$
                          type: string
                        nodes:
                          default: 10%
                          description: A count, or a percentage of the pool's initialized nodes, which is rounded up.
                          pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                          type: string
                        reasons:
                          description: The kinds of disruption that the budget caps. None listed means all.
                          items:
                            enum:
                            - Underutilized
                            - Empty
                            - Drifted
                            type: string
                          maxItems: 50
                          type: array
                          x-kubernetes-list-type: set
                        schedule:
                          description: >-
                            A cron schedule, in UTC, of when the budget comes into force. Without it, the
                            budget always is.
                          pattern: >-
                            ^(@(annually|yearly|monthly|weekly|daily|midnight|hourly))|((.+)\s(.+)\s(.+)\s(.+)\s(.+))$
                          type: string
                      required:
                      - nodes
                      type: object
                    maxItems: 50
                    type: array
                    x-kubernetes-list-type: atomic
                    x-kubernetes-validations:
                    - message: schedule and duration go together
                      rule: self.all(b, has(b.schedule) == has(b.duration))
                  consolidateAfter:
                    description: >-
                      How long a node must go without a pod arriving or leaving before it may be
                      removed, or Never.
                    pattern: ^(([0-9]+(s|m|h))+|Never)$
                    type: string
                  consolidationPolicy:
                    default: WhenEmptyOrUnderutilized
                    description: Which nodes may be removed to save money.
                    enum:
                    - WhenEmpty
                    - WhenEmptyOrUnderutilized
                    - Balanced
                    type: string
                required:
                - consolidateAfter
                type: object
              limits:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: >-
                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: >-
                  The most capacity that the pool's nodes may have in total, by resource. The key
                  nodes caps their number.
                type: object
              replicas:
                description: "Makes the pool static: it keeps this many nodes, whatever pods there are."
                format: int64
                minimum: 0
                type: integer
              template:
                description: What every node of the pool has in common.
                properties:
                  metadata:
                    description: Labels and annotations for each claim and its node.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations, copied as they are.
                        type: object
                        x-kubernetes-map-type: granular
                      labels:
                        additionalProperties:
                          maxLength: 63
                          pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                          type: string
                        description: Labels that pods can select on.
                        maxProperties: 100
                        type: object
                        x-kubernetes-map-type: atomic
                        x-kubernetes-validations:
                        - message: kubernetes.io/hostname is set by the kubelet
                          rule: self.all(key, key != 'kubernetes.io/hostname')
                        - message: the karpenter.sh domain is reserved
                          rule: >-
                            self.all(key, key in ["karpenter.sh/capacity-type","karpenter.sh/nodepool"] ||
                            !key.find('^[^/]+').endsWith('karpenter.sh'))
                        - message: the karpenter.k8s.aws domain is reserved for its well-known labels
                          rule: >-
                            self.all(key, key in
                            ["karpenter.k8s.aws/ec2nodeclass","karpenter.k8s.aws/instance-category","karpenter.k8s.aws/instance-family","karpenter.k8s.aws/instance-generation","karpenter.k8s.aws/instance-size","karpenter.k8s.aws/instance-cpu","karpenter.k8s.aws/instance-cpu-manufacturer","karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz","karpenter.k8s.aws/instance-memory","karpenter.k8s.aws/instance-hypervisor","karpenter.k8s.aws/instance-encryption-in-transit-supported","karpenter.k8s.aws/instance-capability-flex","karpenter.k8s.aws/instance-local-nvme","karpenter.k8s.aws/instance-ebs-bandwidth","karpenter.k8s.aws/instance-network-bandwidth","karpenter.k8s.aws/instance-tenancy","karpenter.k8s.aws/instance-gpu-name","karpenter.k8s.aws/instance-gpu-manufacturer","karpenter.k8s.aws/instance-gpu-count","karpenter.k8s.aws/instance-gpu-memory","karpenter.k8s.aws/instance-accelerator-name","karpenter.k8s.aws/instance-accelerator-manufacturer","karpenter.k8s.aws/instance-accelerator-count","karpenter.k8s.aws/capacity-reservation-id","karpenter.k8s.aws/capacity-reservation-type","karpenter.k8s.aws/capacity-reservation-interruptible","karpenter.k8s.aws/placement-group-id","karpenter.k8s.aws/placement-group-partition"] || !key.find('^[^/]+').endsWith('karpenter.k8s.aws'))
                        - message: karpenter.sh/nodepool is set from the pool's name
                          rule: self.all(key, key != 'karpenter.sh/nodepool')
                    type: object
                  spec:
                    description: The part of each claim's spec that comes from the pool.
                    properties:
                      expireAfter:
                        default: 720h
                        description: The age at which a node is retired, or Never.
                        pattern: ^(([0-9]+(s|m|h))+|Never)$
                        type: string
                      nodeClassRef:
                        description: The node class that holds the AWS settings.
                        properties:
                          group:
                            description: "The API group of the node class: karpenter.k8s.aws."
                            pattern: ^([^/]*|karpenter\.k8s\.aws/v1)$
                            type: string
                            x-kubernetes-validations:
                            - message: must not be empty
                              rule: self != ''
                          kind:
                            description: "The kind of the node class: EC2NodeClass."
                            type: string
                            x-kubernetes-validations:
                            - message: must not be empty
                              rule: self != ''
                          name:
                            description: The name of the node class.
                            type: string
                            x-kubernetes-validations:
                            - message: must not be empty
                              rule: self != ''
                        required:
                        - group
                        - kind
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: group cannot change
                          rule: self.group == oldSelf.group
                        - message: kind cannot change
                          rule: self.kind == oldSelf.kind
                      requirements:
                        description: >-
                          Bounds on a node's labels, and so on its instance type, zone and capacity type.
                          All must hold.
                        items:
                          properties:
                            key:
                              description: The node label to constrain.
                              maxLength: 316
                              pattern: >-
                                ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                              type: string
                              x-kubernetes-validations:
                              - message: kubernetes.io/hostname is set by the kubelet
                                rule: self != 'kubernetes.io/hostname'
                              - message: the karpenter.sh domain is reserved
                                rule: >-
                                  self in ["karpenter.sh/capacity-type","karpenter.sh/nodepool"] ||
                                  !self.find('^[^/]+').endsWith('karpenter.sh')
                              - message: the karpenter.k8s.aws domain is reserved for its well-known labels
                                rule: >-
                                  self in
                                  ["karpenter.k8s.aws/ec2nodeclass","karpenter.k8s.aws/instance-category","karpenter.k8s.aws/instance-family","karpenter.k8s.aws/instance-generation","karpenter.k8s.aws/instance-size","karpenter.k8s.aws/instance-cpu","karpenter.k8s.aws/instance-cpu-manufacturer","karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz","karpenter.k8s.aws/instance-memory","karpenter.k8s.aws/instance-hypervisor","karpenter.k8s.aws/instance-encryption-in-transit-supported","karpenter.k8s.aws/instance-capability-flex","karpenter.k8s.aws/instance-local-nvme","karpenter.k8s.aws/instance-ebs-bandwidth","karpenter.k8s.aws/instance-network-bandwidth","karpenter.k8s.aws/instance-tenancy","karpenter.k8s.aws/instance-gpu-name","karpenter.k8s.aws/instance-gpu-manufacturer","karpenter.k8s.aws/instance-gpu-count","karpenter.k8s.aws/instance-gpu-memory","karpenter.k8s.aws/instance-accelerator-name","karpenter.k8s.aws/instance-accelerator-manufacturer","karpenter.k8s.aws/instance-accelerator-count","karpenter.k8s.aws/capacity-reservation-id","karpenter.k8s.aws/capacity-reservation-type","karpenter.k8s.aws/capacity-reservation-interruptible","karpenter.k8s.aws/placement-group-id","karpenter.k8s.aws/placement-group-partition"] || !self.find('^[^/]+').endsWith('karpenter.k8s.aws')
                              - message: karpenter.sh/nodepool is set from the pool's name
                                rule: self != 'karpenter.sh/nodepool'
                            minValues:
                              description: >-
                                The fewest distinct values of this label that a launch must be able to choose
                                from.
                              format: int32
                              maximum: 50
                              minimum: 1
                              type: integer
                            operator:
                              description: How the label must relate to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              - Gt
                              - Lt
                              - Gte
                              - Lte
                              type: string
                            values:
                              description: >-
                                At least one value for In, exactly one integer for Gt, Lt, Gte and Lte, and
                                none for Exists and DoesNotExist.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        maxItems: 100
                        type: array
                        x-kubernetes-list-type: atomic
                        x-kubernetes-validations:
                        - message: In needs at least one value
                          rule: self.all(r, r.operator != 'In' || r.values.size() > 0)
                        - message: Gt, Lt, Gte and Lte take exactly one integer that is not negative
                          rule: >-
                            self.all(r, !(r.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || (r.values.size() ==
                            1 && int(r.values[0]) >= 0))
                        - message: In needs at least minValues values
                          rule: >-
                            self.all(r, r.operator != 'In' || !has(r.minValues) || r.values.size() >=
                            r.minValues)
                      startupTaints:
                        description: >-
                          Taints that something else lifts once the node is set up. Pods need not
                          tolerate them.
                        items:
                          properties:
                            effect:
                              description: What happens to pods that do not tolerate the taint.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                            key:
                              description: The key that a toleration must match.
                              minLength: 1
                              pattern: >-
                                ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                              type: string
                            timeAdded:
                              description: When the taint was put on the node.
                              format: date-time
                              type: string
                            value:
                              description: The value that a toleration with the operator Equal must match.
                              pattern: >-
                                ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                              type: string
                          required:
                          - key
                          - effect
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      taints:
                        description: >-
                          Taints that stay on each node. Only pods that tolerate them get a node from
                          this pool.
                        items:
                          properties:
                            effect:
                              description: What happens to pods that do not tolerate the taint.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                            key:
                              description: The key that a toleration must match.
                              minLength: 1
                              pattern: >-
                                ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                              type: string
                            timeAdded:
                              description: When the taint was put on the node.
                              format: date-time
                              type: string
                            value:
                              description: The value that a toleration with the operator Equal must match.
                              pattern: >-
                                ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                              type: string
                          required:
                          - key
                          - effect
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      terminationGracePeriod:
                        description: >-
                          How long a drain may last before the pods that remain are deleted. Without it,
                          a drain waits for good.
                        pattern: ^([0-9]+(s|m|h))+$
                        type: string
                    required:
                    - nodeClassRef
                    - requirements
                    type: object
                required:
                - spec
                type: object
              weight:
                description: >-
                  Pods go to the pool with the highest weight that can take them. No weight
                  counts as 0.
                format: int32
                maximum: 100
                minimum: 1
                type: integer
            required:
            - template
            type: object
            x-kubernetes-validations:
            - message: replicas cannot be added to or removed from a pool
              rule: has(self.replicas) == has(oldSelf.replicas)
            - message: a pool with replicas can limit only nodes
              rule: "!has(self.replicas) || !has(self.limits) || size(self.limits) == ('nodes' in self.limits ? 1 : 0)"
            - message: a pool with replicas cannot have a weight
              rule: "!has(self.replicas) || !has(self.weight)"
          status:
            description: What the pool has now, and whether it can launch more.
            properties:
              conditions:
                description: Ready, and what it rests on.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition was worked out from.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: The cause, in one word for programs.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect of the object that this condition is about.
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodeClassObservedGeneration:
                description: The generation of the node class that the pool last saw.
                format: int64
                type: integer
              nodes:
                default: 0
                description: The number of nodes that count against the limits.
                format: int64
                type: integer
              resources:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: >-
                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: The capacity that counts against the limits.
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.nodes
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeclaims.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: NodeClaim
    listKind: NodeClaimList
    plural: nodeclaims
    singular: nodeclaim
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.node\.kubernetes\.io/instance-type
      name: Type
      type: string
    - jsonPath: .metadata.labels.karpenter\.sh/capacity-type
      name: Capacity
      type: string
    - jsonPath: .metadata.labels.topology\.kubernetes\.io/zone
      name: Zone
      type: string
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.imageID
      name: ImageID
      priority: 1
      type: string
    - jsonPath: .status.providerID
      name: ID
      priority: 1
      type: string
    - jsonPath: .metadata.labels.karpenter\.sh/nodepool
      name: NodePool
      priority: 1
      type: string
    - jsonPath: .spec.nodeClassRef.name
      name: NodeClass
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Drifted")].status
      name: Drifted
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A request for one node. Deleting it drains the node and ends its instance.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The node that is wanted. It cannot be changed.
            properties:
              expireAfter:
                default: 720h
                description: The age at which the node is retired, or Never.
                pattern: ^(([0-9]+(s|m|h))+|Never)$
                type: string
              nodeClassRef:
                description: The node class that holds the AWS settings.
                properties:
                  group:
                    description: "The API group of the node class: karpenter.k8s.aws."
                    pattern: ^([^/]*|karpenter\.k8s\.aws/v1)$
                    type: string
                    x-kubernetes-validations:
                    - message: must not be empty
                      rule: self != ''
                  kind:
                    description: "The kind of the node class: EC2NodeClass."
                    type: string
                    x-kubernetes-validations:
                    - message: must not be empty
                      rule: self != ''
                  name:
                    description: The name of the node class.
                    type: string
                    x-kubernetes-validations:
                    - message: must not be empty
                      rule: self != ''
                required:
                - group
                - kind
                - name
                type: object
              requirements:
                description: >-
                  Bounds on the node's labels, which leave EC2 a choice of instance types and
                  zones.
                items:
                  properties:
                    key:
                      description: The node label to constrain.
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                      x-kubernetes-validations:
                      - message: kubernetes.io/hostname is set by the kubelet
                        rule: self != 'kubernetes.io/hostname'
                      - message: the karpenter.sh domain is reserved
                        rule: >-
                          self in ["karpenter.sh/capacity-type","karpenter.sh/nodepool"] ||
                          !self.find('^[^/]+').endsWith('karpenter.sh')
                      - message: the karpenter.k8s.aws domain is reserved for its well-known labels
                        rule: >-
                          self in
                          ["karpenter.k8s.aws/ec2nodeclass","karpenter.k8s.aws/instance-category","karpenter.k8s.aws/instance-family","karpenter.k8s.aws/instance-generation","karpenter.k8s.aws/instance-size","karpenter.k8s.aws/instance-cpu","karpenter.k8s.aws/instance-cpu-manufacturer","karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz","karpenter.k8s.aws/instance-memory","karpenter.k8s.aws/instance-hypervisor","karpenter.k8s.aws/instance-encryption-in-transit-supported","karpenter.k8s.aws/instance-capability-flex","karpenter.k8s.aws/instance-local-nvme","karpenter.k8s.aws/instance-ebs-bandwidth","karpenter.k8s.aws/instance-network-bandwidth","karpenter.k8s.aws/instance-tenancy","karpenter.k8s.aws/instance-gpu-name","karpenter.k8s.aws/instance-gpu-manufacturer","karpenter.k8s.aws/instance-gpu-count","karpenter.k8s.aws/instance-gpu-memory","karpenter.k8s.aws/instance-accelerator-name","karpenter.k8s.aws/instance-accelerator-manufacturer","karpenter.k8s.aws/instance-accelerator-count","karpenter.k8s.aws/capacity-reservation-id","karpenter.k8s.aws/capacity-reservation-type","karpenter.k8s.aws/capacity-reservation-interruptible","karpenter.k8s.aws/placement-group-id","karpenter.k8s.aws/placement-group-partition"] || !self.find('^[^/]+').endsWith('karpenter.k8s.aws')
                    minValues:
                      description: >-
                        The fewest distinct values of this label that a launch must be able to choose
                        from.
                      format: int32
                      maximum: 50
                      minimum: 1
                      type: integer
                    operator:
                      description: How the label must relate to the values.
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Gt
                      - Lt
                      - Gte
                      - Lte
                      type: string
                    values:
                      description: >-
                        At least one value for In, exactly one integer for Gt, Lt, Gte and Lte, and
                        none for Exists and DoesNotExist.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - key
                  - operator
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: In needs at least one value
                  rule: self.all(r, r.operator != 'In' || r.values.size() > 0)
                - message: Gt, Lt, Gte and Lte take exactly one integer that is not negative
                  rule: >-
                    self.all(r, !(r.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || (r.values.size() ==
                    1 && int(r.values[0]) >= 0))
                - message: In needs at least minValues values
                  rule: >-
                    self.all(r, r.operator != 'In' || !has(r.minValues) || r.values.size() >=
                    r.minValues)
              resources:
                description: What the node must have room for.
                properties:
                  requests:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: >-
                        ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: The requests of the pods that the node is bought for, and of its daemons.
                    type: object
                type: object
              startupTaints:
                description: Taints that must be lifted before the node counts as initialized.
                items:
                  properties:
                    effect:
                      description: What happens to pods that do not tolerate the taint.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The key that a toleration must match.
                      minLength: 1
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                    timeAdded:
                      description: When the taint was put on the node.
                      format: date-time
                      type: string
                    value:
                      description: The value that a toleration with the operator Equal must match.
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                  required:
                  - key
                  - effect
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              taints:
                description: Taints that stay on the node.
                items:
                  properties:
                    effect:
                      description: What happens to pods that do not tolerate the taint.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The key that a toleration must match.
                      minLength: 1
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                    timeAdded:
                      description: When the taint was put on the node.
                      format: date-time
                      type: string
                    value:
                      description: The value that a toleration with the operator Equal must match.
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                  required:
                  - key
                  - effect
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              terminationGracePeriod:
                description: >-
                  How long a drain may last before the pods that remain are deleted. Without it,
                  a drain waits for good.
                pattern: ^([0-9]+(s|m|h))+$
                type: string
            required:
            - nodeClassRef
            - requirements
            type: object
            x-kubernetes-validations:
            - message: a claim's spec cannot change
              rule: self == oldSelf
          status:
            description: How far the node has come.
            properties:
              allocatable:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: >-
                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: The part of the capacity that is expected to be open to pods.
                type: object
              capacity:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: >-
                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: What the instance type is expected to have.
                type: object
              conditions:
                description: Ready, the steps that lead to it, and the steps of termination.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition was worked out from.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: The cause, in one word for programs.
                      maxLength: 1024
                      pattern: ^([A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?|)$
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect of the object that this condition is about.
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                  required:
                  - type
                  - status
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              imageID:
                description: The AMI that the instance booted from.
                type: string
              lastPodEventTime:
                description: When a pod last came to the node or left it, daemons aside.
                format: date-time
                type: string
              nodeName:
                description: The name of the Node, once it has registered.
                type: string
              providerID:
                description: The instance, as aws:///ZONE/INSTANCE_ID.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ec2nodeclasses.karpenter.k8s.aws
spec:
  group: karpenter.k8s.aws
  names:
    categories:
    - karpenter
    kind: EC2NodeClass
    listKind: EC2NodeClassList
    plural: ec2nodeclasses
    shortNames:
    - ec2nc
    - ec2ncs
    singular: ec2nodeclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.role
      name: Role
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: The AWS settings that the nodes of one or more pools are launched with.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Where instances run, what they boot, and how their kubelet is set up.
            properties:
              amiFamily:
                description: >-
                  The image's operating system, which decides the form of the user data. An alias
                  implies it.
                enum:
                - AL2
                - AL2023
                - Bottlerocket
                - Custom
                - Windows2019
                - Windows2022
                - Windows2025
                type: string
              amiSelectorTerms:
                description: >-
                  The images to boot. Of those that match any term, an instance gets the newest
                  that suits its type.
                items:
                  properties:
                    alias:
                      description: The EKS-optimized images of a family, such as al2023@latest or al2023@v20250915.
                      maxLength: 30
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          an alias is FAMILY@VERSION, with al2, al2023, bottlerocket, windows2019,
                          windows2022 or windows2025
                        rule: >-
                          self.matches('^(al2|al2023|bottlerocket|windows2019|windows2022|windows2025)@.+$')
                      - message: a Windows alias must end in @latest
                        rule: "!self.startsWith('windows') || self.endsWith('@latest')"
                    id:
                      description: An image's id.
                      pattern: ami-[0-9a-z]+
                      type: string
                    name:
                      description: An image's name, which may hold wildcards.
                      type: string
                    owner:
                      description: >-
                        An account id, self or amazon. A search by name covers self and amazon unless
                        this is set.
                      type: string
                    ssmParameter:
                      description: An SSM parameter whose value is an image's id.
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags that must all be present. The value * matches any value.
                      maxProperties: 20
                      type: object
                      x-kubernetes-validations:
                      - message: tag keys and values must not be empty
                        rule: self.all(key, key != '' && self[key] != '')
                  type: object
                maxItems: 30
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: each term needs one of tags, id, name, alias, ssmParameter
                  rule: >-
                    self.all(t, has(t.tags) || has(t.id) || has(t.name) || has(t.alias) ||
                    has(t.ssmParameter))
                - message: id cannot share a term with alias, tags, name, owner
                  rule: "!self.exists(t, has(t.id) && (has(t.alias) || has(t.tags) || has(t.name) || has(t.owner)))"
                - message: alias cannot share a term with id, tags, name, owner
                  rule: "!self.exists(t, has(t.alias) && (has(t.id) || has(t.tags) || has(t.name) || has(t.owner)))"
                - message: an alias must be the only term
                  rule: self.size() == 1 || self.all(t, !has(t.alias))
              associatePublicIPAddress:
                description: Whether instances get a public address. Without it, the subnet decides.
                type: boolean
              blockDeviceMappings:
                description: >-
                  The volumes to attach. Without any, a node gets the encrypted gp3 volumes that
                  are usual for its family.
                items:
                  properties:
                    deviceName:
                      description: The device's path, such as /dev/xvda.
                      type: string
                    ebs:
                      description: The volume to create.
                      properties:
                        deleteOnTermination:
                          description: Whether the volume goes with its instance.
                          type: boolean
                        encrypted:
                          description: Whether the volume is encrypted.
                          type: boolean
                        iops:
                          description: Provisioned operations per second.
                          format: int64
                          type: integer
                        kmsKeyID:
                          description: The KMS key to encrypt with.
                          type: string
                        snapshotID:
                          description: The snapshot to start from.
                          type: string
                        throughput:
                          description: Provisioned MiB per second, for gp3.
                          format: int64
                          type: integer
                        volumeInitializationRate:
                          description: MiB per second at which the snapshot is loaded.
                          format: int32
                          maximum: 300
                          minimum: 100
                          type: integer
                        volumeSize:
                          description: The size, in Gi, G, Ti or T.
                          pattern: >-
                            ^((?:[1-9][0-9]{0,3}|[1-4][0-9]{4}|[5][0-8][0-9]{3}|59000)Gi|(?:[1-9][0-9]{0,3}|[1-5][0-9]{4}|[6][0-3][0-9]{3}|64000)G|([1-9]||[1-5][0-7]|58)Ti|([1-9]||[1-5][0-9]|6[0-3]|64)T)$
                          type: string
                        volumeType:
                          description: The EBS volume type.
                          enum:
                          - standard
                          - io1
                          - io2
                          - gp2
                          - sc1
                          - st1
                          - gp3
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: needs snapshotID or volumeSize
                        rule: has(self.snapshotID) || has(self.volumeSize)
                      - message: volumeInitializationRate needs snapshotID
                        rule: "!has(self.volumeInitializationRate) || (has(self.snapshotID) && self.snapshotID != '')"
                    rootVolume:
                      description: >-
                        Marks the volume that holds the kubelet's data, whose size is the node's
                        ephemeral storage.
                      type: boolean
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-validations:
                - message: only one device can be the root volume
                  rule: self.filter(d, has(d.rootVolume) && d.rootVolume).size() <= 1
              capacityReservationSelectorTerms:
                description: The capacity reservations to launch into.
                items:
                  properties:
                    id:
                      description: A reservation's id.
                      pattern: ^cr-[0-9a-z]+$
                      type: string
                    instanceMatchCriteria:
                      description: Whether the reservation takes any matching instance, or only those that name it.
                      enum:
                      - open
                      - targeted
                      type: string
                    ownerID:
                      description: The account that owns the reservation.
                      pattern: ^[0-9]{12}$
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags that must all be present. The value * matches any value.
                      maxProperties: 20
                      type: object
                      x-kubernetes-validations:
                      - message: tag keys and values must not be empty
                        rule: self.all(key, key != '' && self[key] != '')
                  type: object
                maxItems: 30
                type: array
                x-kubernetes-validations:
                - message: each term needs one of tags, id, instanceMatchCriteria
                  rule: self.all(t, has(t.tags) || has(t.id) || has(t.instanceMatchCriteria))
                - message: id cannot share a term with tags, ownerID, instanceMatchCriteria
                  rule: "!self.all(t, has(t.id) && (has(t.tags) || has(t.ownerID) || has(t.instanceMatchCriteria)))"
              connectionTracking:
                description: How long security groups remember idle connections.
                properties:
                  tcpEstablishedTimeout:
                    description: Seconds, for an established TCP connection.
                    format: int32
                    maximum: 432000
                    minimum: 60
                    type: integer
                  udpStreamTimeout:
                    description: Seconds, for a UDP flow with several exchanges.
                    format: int32
                    maximum: 180
                    minimum: 60
                    type: integer
                  udpTimeout:
                    description: Seconds, for any other UDP flow.
                    format: int32
                    maximum: 60
                    minimum: 30
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: needs at least one timeout
                  rule: >-
                    has(self.tcpEstablishedTimeout) || has(self.udpStreamTimeout) ||
                    has(self.udpTimeout)
              context:
                description: Passed to CreateFleet as its Context.
                type: string
              cpuOptions:
                description: Processor settings.
                properties:
                  nestedVirtualization:
                    description: Whether the instance may run virtual machines of its own.
                    enum:
                    - enabled
                    - disabled
                    type: string
                type: object
              detailedMonitoring:
                description: Turns on CloudWatch metrics at one-minute intervals.
                type: boolean
              instanceProfile:
                description: An instance profile of your own, in place of role.
                type: string
                x-kubernetes-validations:
                - message: must not be empty
                  rule: self != ''
              instanceStorePolicy:
                description: >-
                  RAID0 joins the instance store disks and gives them to pods as ephemeral
                  storage.
                enum:
                - RAID0
                type: string
              ipPrefixCount:
                description: How many address prefixes the primary interface gets at launch.
                format: int32
                minimum: 0
                type: integer
              kubelet:
                description: Kubelet settings, some of which change how much room a node has.
                properties:
                  clusterDNS:
                    description: The DNS servers that pods are given.
                    items:
                      type: string
                    type: array
                  cpuCFSQuota:
                    description: Whether CPU limits are enforced by CFS quotas.
                    type: boolean
                  evictionHard:
                    additionalProperties:
                      pattern: >-
                        ^((\d{1,2}(\.\d{1,2})?|100(\.0{1,2})?)%||(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?)$
                      type: string
                    description: By signal, the level at which the kubelet evicts pods at once.
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        keys must be among memory.available, nodefs.available, nodefs.inodesFree,
                        imagefs.available, imagefs.inodesFree, pid.available
                      rule: >-
                        self.all(key, key in
                        ["memory.available","nodefs.available","nodefs.inodesFree","imagefs.available","imagefs.inodesFree","pid.available"])
                  evictionMaxPodGracePeriod:
                    description: The most seconds that a pod gets to stop in a soft eviction.
                    format: int32
                    type: integer
                  evictionSoft:
                    additionalProperties:
                      pattern: >-
                        ^((\d{1,2}(\.\d{1,2})?|100(\.0{1,2})?)%||(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?)$
                      type: string
                    description: By signal, the level at which the kubelet evicts pods after a grace period.
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        keys must be among memory.available, nodefs.available, nodefs.inodesFree,
                        imagefs.available, imagefs.inodesFree, pid.available
                      rule: >-
                        self.all(key, key in
                        ["memory.available","nodefs.available","nodefs.inodesFree","imagefs.available","imagefs.inodesFree","pid.available"])
                  evictionSoftGracePeriod:
                    additionalProperties:
                      type: string
                    description: By signal, how long a soft level must be crossed before pods are evicted.
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        keys must be among memory.available, nodefs.available, nodefs.inodesFree,
                        imagefs.available, imagefs.inodesFree, pid.available
                      rule: >-
                        self.all(key, key in
                        ["memory.available","nodefs.available","nodefs.inodesFree","imagefs.available","imagefs.inodesFree","pid.available"])
                  imageGCHighThresholdPercent:
                    description: The disk usage at which unused images start to be removed.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  imageGCLowThresholdPercent:
                    description: The disk usage at which their removal stops.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  kubeReserved:
                    additionalProperties:
                      pattern: >-
                        ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      type: string
                    description: Resources held back for the kubelet and the container runtime.
                    type: object
                    x-kubernetes-validations:
                    - message: keys must be among cpu, memory, ephemeral-storage, pid
                      rule: self.all(key, key in ["cpu","memory","ephemeral-storage","pid"])
                    - message: amounts must not be negative
                      rule: self.all(key, !self[key].startsWith('-'))
                  maxPods:
                    description: >-
                      The most pods that a node runs. Without it, the type's network interfaces
                      decide.
                    format: int32
                    minimum: 0
                    type: integer
                  podsPerCore:
                    description: A further cap on pods, for each vCPU. 0 turns it off.
                    format: int32
                    minimum: 0
                    type: integer
                  systemReserved:
                    additionalProperties:
                      pattern: >-
                        ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      type: string
                    description: Resources held back for the operating system.
                    type: object
                    x-kubernetes-validations:
                    - message: keys must be among cpu, memory, ephemeral-storage, pid
                      rule: self.all(key, key in ["cpu","memory","ephemeral-storage","pid"])
                    - message: amounts must not be negative
                      rule: self.all(key, !self[key].startsWith('-'))
                type: object
                x-kubernetes-validations:
                - message: imageGCHighThresholdPercent must be above imageGCLowThresholdPercent
                  rule: "!has(self.imageGCHighThresholdPercent) || !has(self.imageGCLowThresholdPercent) || self.imageGCHighThresholdPercent > self.imageGCLowThresholdPercent"
                - message: each signal in evictionSoft must also be in evictionSoftGracePeriod
                  rule: "!has(self.evictionSoft) || self.evictionSoft.all(signal, signal in self.evictionSoftGracePeriod)"
                - message: each signal in evictionSoftGracePeriod must also be in evictionSoft
                  rule: "!has(self.evictionSoftGracePeriod) || self.evictionSoftGracePeriod.all(signal, signal in self.evictionSoft)"
              metadataOptions:
                default:
                  httpEndpoint: enabled
                  httpProtocolIPv6: disabled
                  httpPutResponseHopLimit: 1
                  httpTokens: required
                description: Access to the instance metadata service.
                properties:
                  httpEndpoint:
                    default: enabled
                    description: Whether the service answers at all.
                    enum:
                    - enabled
                    - disabled
                    type: string
                  httpProtocolIPv6:
                    default: disabled
                    description: Whether it also answers over IPv6.
                    enum:
                    - enabled
                    - disabled
                    type: string
                  httpPutResponseHopLimit:
                    default: 1
                    description: >-
                      How many network hops a token may travel. At 1, pods off the host network
                      cannot get one.
                    format: int64
                    maximum: 64
                    minimum: 1
                    type: integer
                  httpTokens:
                    default: required
                    description: Whether requests must carry a session token.
                    enum:
                    - required
                    - optional
                    type: string
                type: object
              networkInterfaces:
                description: The network interfaces to create at launch.
                items:
                  properties:
                    deviceIndex:
                      description: The position on that card.
                      format: int32
                      minimum: 0
                      type: integer
                    interfaceType:
                      description: An ordinary interface, or an Elastic Fabric Adapter with no IP address.
                      enum:
                      - interface
                      - efa-only
                      type: string
                    networkCardIndex:
                      description: The network card to attach to.
                      format: int32
                      minimum: 0
                      type: integer
                  required:
                  - networkCardIndex
                  - deviceIndex
                  - interfaceType
                  type: object
                maxItems: 150
                type: array
                x-kubernetes-validations:
                - message: device 0 of card 0 must be listed, with the type interface
                  rule: >-
                    self.size() == 0 || self.exists(n, n.networkCardIndex == 0 && n.deviceIndex ==
                    0 && n.interfaceType == 'interface')
                - message: a card takes each device index once, and one efa-only interface at most
                  rule: >-
                    self.all(n, self.exists_one(m, m.networkCardIndex == n.networkCardIndex &&
                    (m.deviceIndex == n.deviceIndex || (m.interfaceType == 'efa-only' && n.interfaceType
                    == 'efa-only'))))
              placementGroupSelector:
                description: The placement group to launch into.
                properties:
                  id:
                    description: The group's id.
                    pattern: ^pg-[0-9a-z]+$
                    type: string
                  name:
                    description: The group's name.
                    minLength: 1
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set exactly one of name and id
                  rule: has(self.name) != has(self.id)
              role:
                description: The IAM role of the nodes. An instance profile is made for it.
                type: string
                x-kubernetes-validations:
                - message: must not be empty
                  rule: self != ''
              securityGroupSelectorTerms:
                description: "The security groups to attach: all that match any term."
                items:
                  properties:
                    id:
                      description: A security group's id.
                      pattern: sg-[0-9a-z]+
                      type: string
                    name:
                      description: The group's own name, not its Name tag.
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags that must all be present. The value * matches any value.
                      maxProperties: 20
                      type: object
                      x-kubernetes-validations:
                      - message: tag keys and values must not be empty
                        rule: self.all(key, key != '' && self[key] != '')
                  type: object
                maxItems: 30
                type: array
                x-kubernetes-validations:
                - message: needs at least one term
                  rule: self.size() > 0
                - message: each term needs one of tags, id, name
                  rule: self.all(t, has(t.tags) || has(t.id) || has(t.name))
                - message: id cannot share a term with tags, name
                  rule: "!self.all(t, has(t.id) && (has(t.tags) || has(t.name)))"
                - message: name cannot share a term with tags, id
                  rule: "!self.all(t, has(t.name) && (has(t.tags) || has(t.id)))"
              subnetSelectorTerms:
                description: The subnets to launch in. A subnet is selected if it matches any term.
                items:
                  properties:
                    id:
                      description: A subnet's id.
                      pattern: subnet-[0-9a-z]+
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags that must all be present. The value * matches any value.
                      maxProperties: 20
                      type: object
                      x-kubernetes-validations:
                      - message: tag keys and values must not be empty
                        rule: self.all(key, key != '' && self[key] != '')
                  type: object
                maxItems: 30
                type: array
                x-kubernetes-validations:
                - message: needs at least one term
                  rule: self.size() > 0
                - message: each term needs one of tags, id
                  rule: self.all(t, has(t.tags) || has(t.id))
                - message: id cannot share a term with tags
                  rule: "!self.all(t, has(t.id) && (has(t.tags)))"
              tags:
                additionalProperties:
                  type: string
                description: Tags for the instances, volumes, launch templates and instance profile.
                type: object
                x-kubernetes-validations:
                - message: tag keys must not be empty
                  rule: self.all(key, key != '')
                - message: kubernetes.io/cluster tags are reserved
                  rule: self.all(key, !key.startsWith('kubernetes.io/cluster'))
                - message: the tag eks:eks-cluster-name is reserved
                  rule: "!('eks:eks-cluster-name' in self)"
                - message: the tag karpenter.sh/nodepool is reserved
                  rule: "!('karpenter.sh/nodepool' in self)"
                - message: the tag karpenter.sh/nodeclaim is reserved
                  rule: "!('karpenter.sh/nodeclaim' in self)"
                - message: the tag karpenter.k8s.aws/ec2nodeclass is reserved
                  rule: "!('karpenter.k8s.aws/ec2nodeclass' in self)"
              userData:
                description: Your own boot configuration, merged with the generated one.
                type: string
            required:
            - subnetSelectorTerms
            - securityGroupSelectorTerms
            - amiSelectorTerms
            type: object
            x-kubernetes-validations:
            - message: set exactly one of role and instanceProfile
              rule: has(self.role) != has(self.instanceProfile)
            - message: amiFamily is required unless amiSelectorTerms has an alias
              rule: has(self.amiFamily) || self.amiSelectorTerms.exists(t, has(t.alias))
            - message: amiFamily must be Custom or the family of the alias
              rule: "!has(self.amiFamily) || self.amiFamily == 'Custom' || self.amiSelectorTerms.all(t, !has(t.alias) || t.alias.find('^[^@]+') == self.amiFamily.lowerAscii())"
          status:
            description: The AWS resources that the selectors match now.
            properties:
              amis:
                description: >-
                  The images selected. An instance type gets the first whose requirements it
                  meets.
                items:
                  properties:
                    deprecated:
                      description: Whether its owner has deprecated it.
                      type: boolean
                    id:
                      description: The image's id.
                      type: string
                    name:
                      description: The image's name.
                      type: string
                    requirements:
                      description: The labels that an instance type needs in order to boot it.
                      items:
                        properties:
                          key:
                            description: A node label.
                            type: string
                          operator:
                            description: How the label must relate to the values.
                            type: string
                          values:
                            description: The values, for operators that take some.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                  required:
                  - id
                  - requirements
                  type: object
                type: array
              capacityReservations:
                description: The capacity reservations selected.
                items:
                  properties:
                    availabilityZone:
                      description: The zone that it is in.
                      type: string
                    endTime:
                      description: When it ends, if it does.
                      format: date-time
                      type: string
                    id:
                      description: The reservation's id.
                      pattern: ^cr-[0-9a-z]+$
                      type: string
                    instanceMatchCriteria:
                      description: Whether it takes any matching instance, or only those that name it.
                      enum:
                      - open
                      - targeted
                      type: string
                    instanceType:
                      description: The instance type that it holds.
                      type: string
                    interruptible:
                      description: Whether its owner may take it back.
                      type: boolean
                    ownerID:
                      description: The account that owns it.
                      pattern: ^[0-9]{12}$
                      type: string
                    reservationType:
                      default: default
                      description: An ordinary reservation or a capacity block.
                      enum:
                      - default
                      - capacity-block
                      type: string
                    state:
                      default: active
                      description: Whether it still takes launches.
                      enum:
                      - active
                      - expiring
                      type: string
                  required:
                  - id
                  - availabilityZone
                  - instanceType
                  - instanceMatchCriteria
                  - ownerID
                  type: object
                type: array
              conditions:
                description: Ready, and what it rests on.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition was worked out from.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: The cause, in one word for programs.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect of the object that this condition is about.
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
              instanceProfile:
                description: The instance profile that nodes are launched with.
                type: string
              securityGroups:
                description: The security groups selected.
                items:
                  properties:
                    id:
                      description: The group's id.
                      type: string
                    name:
                      description: The group's name.
                      type: string
                  required:
                  - id
                  type: object
                type: array
              subnets:
                description: The subnets selected.
                items:
                  properties:
                    id:
                      description: The subnet's id.
                      type: string
                    zone:
                      description: The name of its zone.
                      type: string
                    zoneID:
                      description: The id of its zone, which is the same in every account.
                      type: string
                  required:
                  - id
                  - zone
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeoverlays.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: NodeOverlay
    listKind: NodeOverlayList
    plural: nodeoverlays
    shortNames:
    - overlays
    singular: nodeoverlay
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Another price, or further resources, for some instance types.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which offerings are changed, and how.
            properties:
              capacity:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: >-
                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: Extended resources that such nodes will report.
                type: object
                x-kubernetes-validations:
                - message: only extended resources can be set
                  rule: self.all(name, !(name in ['cpu', 'memory', 'ephemeral-storage', 'pods']))
              price:
                description: The price for an hour, in place of AWS's.
                pattern: ^\d+(\.\d+)?$
                type: string
              priceAdjustment:
                description: A signed amount or percentage to add to AWS's price, such as -15%.
                pattern: ^([+-]\d*\.?\d+|\+\d*\.?\d+%|-\d{1,2}(\.\d+)?%|-100%)$
                type: string
              requirements:
                description: The labels of the nodes that it applies to. All must hold.
                items:
                  properties:
                    key:
                      description: The node label to constrain.
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                      x-kubernetes-validations:
                      - message: kubernetes.io/hostname is set by the kubelet
                        rule: self != 'kubernetes.io/hostname'
                      - message: the karpenter.sh domain is reserved
                        rule: >-
                          self in ["karpenter.sh/capacity-type","karpenter.sh/nodepool"] ||
                          !self.find('^[^/]+').endsWith('karpenter.sh')
                      - message: the karpenter.k8s.aws domain is reserved for its well-known labels
                        rule: >-
                          self in
                          ["karpenter.k8s.aws/ec2nodeclass","karpenter.k8s.aws/instance-category","karpenter.k8s.aws/instance-family","karpenter.k8s.aws/instance-generation","karpenter.k8s.aws/instance-size","karpenter.k8s.aws/instance-cpu","karpenter.k8s.aws/instance-cpu-manufacturer","karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz","karpenter.k8s.aws/instance-memory","karpenter.k8s.aws/instance-hypervisor","karpenter.k8s.aws/instance-encryption-in-transit-supported","karpenter.k8s.aws/instance-capability-flex","karpenter.k8s.aws/instance-local-nvme","karpenter.k8s.aws/instance-ebs-bandwidth","karpenter.k8s.aws/instance-network-bandwidth","karpenter.k8s.aws/instance-tenancy","karpenter.k8s.aws/instance-gpu-name","karpenter.k8s.aws/instance-gpu-manufacturer","karpenter.k8s.aws/instance-gpu-count","karpenter.k8s.aws/instance-gpu-memory","karpenter.k8s.aws/instance-accelerator-name","karpenter.k8s.aws/instance-accelerator-manufacturer","karpenter.k8s.aws/instance-accelerator-count","karpenter.k8s.aws/capacity-reservation-id","karpenter.k8s.aws/capacity-reservation-type","karpenter.k8s.aws/capacity-reservation-interruptible","karpenter.k8s.aws/placement-group-id","karpenter.k8s.aws/placement-group-partition"] || !self.find('^[^/]+').endsWith('karpenter.k8s.aws')
                    operator:
                      description: How the label must relate to the values.
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Gt
                      - Lt
                      - Gte
                      - Lte
                      type: string
                    values:
                      description: >-
                        At least one value for In, exactly one integer for Gt, Lt, Gte and Lte, and
                        none for Exists and DoesNotExist.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - key
                  - operator
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: In needs at least one value
                  rule: self.all(r, r.operator != 'In' || r.values.size() > 0)
                - message: Gt, Lt, Gte and Lte take exactly one integer that is not negative
                  rule: >-
                    self.all(r, !(r.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || (r.values.size() ==
                    1 && int(r.values[0]) >= 0))
                - message: NotIn needs at least one value
                  rule: self.all(r, r.operator != 'NotIn' || r.values.size() > 0)
              weight:
                description: >-
                  Where several overlays set the same thing, the highest weight wins. No weight
                  counts as 0.
                format: int32
                maximum: 10000
                minimum: 1
                type: integer
            required:
            - requirements
            type: object
            x-kubernetes-validations:
            - message: price cannot go with priceAdjustment
              rule: "!(has(self.price) && has(self.priceAdjustment))"
          status:
            description: Whether the overlay is in force.
            properties:
              conditions:
                description: Ready, and what it rests on.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition was worked out from.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: The cause, in one word for programs.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect of the object that this condition is about.
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitybuffers.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  names:
    categories:
    - autoscaling
    kind: CapacityBuffer
    listKind: CapacityBufferList
    plural: capacitybuffers
    shortNames:
    - cb
    singular: capacitybuffer
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.provisioningStrategy
      name: Strategy
      type: string
    - jsonPath: .status.podTemplateRef.name
      name: PodTemplate
      type: string
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.conditions[*].type
      name: ConditionsType
      type: string
    - jsonPath: .status.conditions[*].status
      name: ConditionsStatus
      type: string
    - jsonPath: .status.conditions[*].reason
      name: ConditionsReason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Room for a number of pods that do not exist yet.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What the pods are like, and for how many there is to be room.
            properties:
              limits:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: >-
                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: The most that the pods may ask for together. By itself, it means as many as fit.
                type: object
              percentage:
                description: The number of pods as a share of the workload's replicas, rounded up.
                format: int32
                minimum: 0
                type: integer
              podTemplateRef:
                description: A PodTemplate of the same namespace that the pods are like.
                properties:
                  name:
                    description: The PodTemplate's name.
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              provisioningStrategy:
                default: buffer.x-k8s.io/active-capacity
                description: How the room is kept. Only running nodes are supported.
                type: string
              replicas:
                description: The number of pods. With percentage, the larger counts.
                format: int32
                minimum: 0
                type: integer
              scalableRef:
                description: >-
                  A Deployment, StatefulSet or ReplicaSet of the same namespace whose pods they
                  are like.
                properties:
                  apiGroup:
                    description: "The workload's API group: apps."
                    type: string
                  kind:
                    description: The workload's kind.
                    minLength: 1
                    type: string
                  name:
                    description: The workload's name.
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
            type: object
            x-kubernetes-validations:
            - message: podTemplateRef cannot go with scalableRef
              rule: "!(has(self.podTemplateRef) && has(self.scalableRef))"
            - message: podTemplateRef needs replicas or limits
              rule: has(self.replicas) || has(self.limits) || !has(self.podTemplateRef)
          status:
            description: What the spec comes to now.
            properties:
              conditions:
                description: Whether the spec can be used, and whether all its pods have room.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this condition was worked out from.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: The cause, in one word for programs.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect of the object that this condition is about.
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              podTemplateGeneration:
                description: Its generation.
                format: int64
                type: integer
              podTemplateRef:
                description: The PodTemplate in use.
                properties:
                  name:
                    description: The PodTemplate's name.
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              provisioningStrategy:
                description: The strategy in use.
                type: string
              replicas:
                description: The number of pods that room is kept for.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
