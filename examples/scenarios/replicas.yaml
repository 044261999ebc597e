description: Of three replicas, one is stopped, one killed and one cut off, each in mid-launch. No launch is lost or repeated.
duration: 40m
replicas: 3
manifests: [../manifests/base.yaml, ../manifests/fleet.yaml]
timeline:
  - {at: 2m, scale: {name: app, replicas: 30}}
  - {at: 2m1s500ms, stop: {replica: leader, for: 10s}}
  - at: 4m
    expect: [{measure: longestHandoverSeconds, atMost: 2}, {measure: runningPods, equals: 30}]
  - {at: 4m, scale: {name: app, replicas: 50}}
  - {at: 4m1s500ms, crash: {replica: leader, for: 1m}}
  - {at: 7m, scale: {name: app, replicas: 70}}
  - {at: 7m1s500ms, cutOff: {replica: follower, for: 3m}}
expect:
  - {measure: longestHandoverSeconds, atMost: 17}
  - {measure: overlaps, equals: 0}
  - {measure: launches, equals: 70}
  - {measure: runningPods, equals: 70}
