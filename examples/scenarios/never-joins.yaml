description: Instances in the primary pool's zone never join. They are replaced at the pool's deadline, from the fallback pool.
duration: 1h
settings: {claim: {registrationTimeout: 2m}}
manifests: [../manifests/base.yaml, ../manifests/zone-fallback.yaml]
timeline:
  - {at: 0s, fault: {kind: NeverJoins, match: {zone: us-east-1a}}}
  - at: 8m
    expect:
      - {measure: events, where: {kind: NodeClaim, contains: RegistrationTimeout}, atLeast: 2}
      - {measure: runningPods, equals: 2}
expect:
  - {measure: instances, where: {nodePool: primary}, equals: 0}
  - {measure: instances, where: {nodePool: fallback}, equals: 2}
  - {measure: launches, atMost: 6}
