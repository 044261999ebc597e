description: The primary pool's zone refuses every launch. The fallback pool serves until a trial succeeds.
duration: 50m
manifests: [../manifests/base.yaml, ../manifests/zone-fallback.yaml]
timeline:
  - {at: 3m, fault: {kind: LaunchError, code: UnauthorizedOperation, match: {zone: us-east-1a}, for: 10m}}
  - {at: 3m, fault: {kind: Terminate, match: {zone: us-east-1a}}}
  - at: 8m
    expect:
      - {measure: secondsToLaunch, since: 3m, where: {nodePool: fallback}, atMost: 10}
      - {measure: instances, where: {nodePool: fallback}, equals: 2}
      - {measure: runningPods, equals: 2}
      - {measure: conditions, where: {type: LaunchesHealthy, status: "False", contains: UnauthorizedOperation}, equals: 1}
  - {at: 17m, scale: {name: web, replicas: 3}}
  - {at: 20m, scale: {name: web, replicas: 6}}
expect:
  - {measure: launches, since: 17m, where: {nodePool: primary}, equals: 4}
  - {measure: launches, equals: 8}
  - {measure: conditions, where: {type: LaunchesHealthy, status: "False"}, equals: 0}
  - {measure: runningPods, equals: 6}
