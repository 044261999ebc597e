description: With no word from the queue, one instance fails its status checks and another has maintenance ahead.
duration: 40m
manifests: [../manifests/base.yaml, ../manifests/fleet.yaml]
timeline:
  - {at: 3m, fault: {kind: Impaired, count: 1}}
  - {at: 4m50s, expect: [{measure: launches, equals: 10}]}
  - {at: 8m, expect: [{measure: launches, equals: 11}, {measure: instances, equals: 10}, {measure: evictions, equals: 1}]}
  - {at: 10m, fault: {kind: Maintenance, delay: 1h, count: 1, announced: false}}
expect:
  - {measure: launches, equals: 12}
  - {measure: instances, equals: 10}
  - {measure: runningPods, equals: 10}
