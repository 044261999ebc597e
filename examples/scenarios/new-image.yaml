description: A new AMI comes out. The fleet rolls, three nodes at a time, and no pod waits for a node.
duration: 40m
manifests: [../manifests/base.yaml, ../manifests/fleet.yaml]
timeline:
  - {at: 5m, fault: {kind: NewImage}}
expect:
  - {measure: launches, since: 5m, equals: 10}
  - {measure: instances, equals: 10}
  - {measure: evictions, equals: 10}
  - {measure: longestWaitSeconds, since: 5m, atMost: 2}
  - {measure: conditions, where: {type: Drifted}, equals: 0}
