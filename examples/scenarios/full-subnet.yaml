description: Two subnets have no free address, so the same type is launched in the third.
duration: 30m
manifests: [../manifests/base.yaml, ../manifests/workers.yaml]
timeline:
  - {at: 0s, fault: {kind: LaunchError, code: InsufficientFreeAddressesInSubnet, match: {zone: us-east-1a}}}
  - {at: 0s, fault: {kind: LaunchError, code: InsufficientFreeAddressesInSubnet, match: {zone: us-east-1b}}}
expect:
  - {measure: launches, where: {zone: us-east-1c}, equals: 4}
  - {measure: longestWaitSeconds, atMost: 60}
