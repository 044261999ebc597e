description: Traffic is shifted away from a zone. No node is launched there, and none there is retired, until it ends.
duration: 50m
settings: {offerings: {zonalShift: true}}
manifests: [../manifests/base.yaml, ../manifests/fleet.yaml]
timeline:
  - {at: 3m, fault: {kind: ZonalShift, match: {zone: us-east-1a}, for: 20m}}
  - {at: 4m, scale: {name: app, replicas: 30}}
  - {at: 8m, scale: {name: app, replicas: 0}}
  - at: 20m
    expect:
      - {measure: launches, where: {zone: us-east-1a}, since: 4m, equals: 0}
      - {measure: instances, where: {zone: us-east-1a}, atLeast: 1}
      - {measure: instances, where: {zone: us-east-1b}, equals: 0}
expect:
  - {measure: launches, equals: 30}
  - {measure: instances, equals: 0}
