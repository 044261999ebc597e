description: Three of five nodes come from a capacity reservation. When it ends, they run on as on-demand nodes.
duration: 35m
manifests: [../manifests/base.yaml, ../manifests/reserved.yaml]
timeline:
  - at: 3m
    expect:
      - {measure: launches, where: {capacityType: reserved}, equals: 3}
      - {measure: nodes, where: {label: karpenter.k8s.aws/capacity-reservation-id}, equals: 3}
      - {measure: events, where: {type: Warning}, equals: 0}
  - {at: 5m, fault: {kind: ReservationEnds}}
expect:
  - {measure: nodes, where: {label: karpenter.sh/capacity-type=on-demand}, equals: 5}
  - {measure: launches, equals: 5}
  - {measure: evictions, equals: 0}
