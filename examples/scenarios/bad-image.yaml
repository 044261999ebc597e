description: Nodes of a new AMI never join. The roll halts and removes no node, and goes on once the image works.
duration: 4h
manifests: [../manifests/base.yaml, ../manifests/fleet.yaml]
timeline:
  - {at: 5m, fault: {kind: NeverJoins}}
  - {at: 5m, fault: {kind: NewImage}}
  - at: 2h
    expect:
      - {measure: evictions, equals: 0}
      - {measure: nodes, equals: 10}
      - {measure: taintedNodes, equals: 0}
      - {measure: launches, since: 5m, atLeast: 3, atMost: 10}
  - {at: 2h, fault: {kind: Clear}}
expect:
  - {measure: instances, equals: 10}
  - {measure: conditions, where: {type: Drifted}, equals: 0}
