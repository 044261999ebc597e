description: Spot launches in one zone hang. The pods of another pool wait no longer than a boot.
duration: 30m
manifests: [../manifests/base.yaml, ../manifests/zone-fallback.yaml]
timeline:
  - {at: 0s, fault: {kind: LostReply, action: CreateFleet, match: {zone: us-east-1a, capacityType: spot}}}
  - {at: 10s, apply: [../manifests/workers.yaml]}
expect:
  - {measure: secondsToLaunch, since: 10s, where: {nodePool: workers}, atMost: 2.5}
  - {measure: runningPods, equals: 6}
  - {measure: instances, equals: 6}
