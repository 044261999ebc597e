description: Fifty spot nodes are spread over types, so the loss of the cheapest type takes at most 13 of them.
duration: 30m
manifests: [../manifests/base.yaml, ../manifests/spot-diversity.yaml]
timeline:
  - at: 3m
    expect:
      - {measure: instances, equals: 50}
      - {measure: mostOfOneType, atMost: 13}
      - {measure: instances, where: {zone: us-east-1a}, atLeast: 15}
      - {measure: instances, where: {zone: us-east-1b}, atLeast: 15}
      - {measure: instances, where: {zone: us-east-1c}, atLeast: 15}
      - {measure: conditions, where: {type: SpotDiversified, status: "True"}, equals: 1}
  - {at: 3m, fault: {kind: SpotInterruption, match: {instanceType: m5.large}}}
expect:
  - {measure: events, where: {reason: SpotInterrupted}, atLeast: 1, atMost: 13}
  - {measure: mostOfOneType, atMost: 13}
  - {measure: runningPods, equals: 50}
