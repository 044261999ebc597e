description: EC2 ends the primary pool's instances while they boot, as it does over a bad disk key. The pool gives way.
duration: 30m
manifests: [../manifests/base.yaml, ../manifests/zone-fallback.yaml]
timeline:
  - {at: 10s, fault: {kind: Terminate, announced: true, match: {zone: us-east-1a}}}
  - {at: 20s, fault: {kind: Terminate, announced: true, match: {zone: us-east-1a}}}
expect:
  - {measure: instances, where: {nodePool: fallback}, equals: 2}
  - {measure: launches, equals: 6}
  - {measure: conditions, where: {type: LaunchesHealthy, status: "False", contains: InstanceGone}, equals: 1}
