groups:
  - name: fleetwright
    rules:
      - alert: FleetwrightAbsent
        expr: absent(karpenter_cluster_state_synced == 1)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: 'No controller has been synced with the cluster for ten minutes.'
      - alert: FleetwrightNoLeader
        expr: max(fleetwright_leader) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: 'No replica holds the leader Lease, so Fleetwright launches and retires nothing. Karpenter may hold it.'
      - alert: FleetwrightShardsUnserved
        expr: sum(fleetwright_shards) < 12 and max(fleetwright_leader) == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: 'Replicas act on only {{ $value }} of the 12 shards. The claims in the others are neither launched nor drained.'
      - alert: FleetwrightLeasesLapsing
        expr: sum(increase(fleetwright_lease_lapses_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'Replicas keep failing to renew their Leases in time. The API server may be slow, or they may lack CPU.'
      - alert: FleetwrightWatchSilent
        expr: max by (kind) (fleetwright_watch_silence_seconds) > 180
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'The watch of {{ $labels.kind }} gets no answer from the API server.'
      - alert: FleetwrightPodsPending
        expr: max(fleetwright_pods_oldest_pending_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'A pod has had no node for over a quarter of an hour. `fleetwright explain pod` says why.'
      - alert: FleetwrightPoolNotReady
        expr: min by (nodepool) (fleetwright_nodepool_condition{type="Ready"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Pool {{ $labels.nodepool }} is not Ready, and launches nothing.'
      - alert: FleetwrightLaunchesFailing
        expr: min by (nodepool) (fleetwright_nodepool_condition{type="LaunchesHealthy"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'Launches of pool {{ $labels.nodepool }} keep failing. `fleetwright explain nodepool` says which.'
      - alert: FleetwrightPoolNearLimit
        expr: max by (nodepool, resource_type) (karpenter_nodepools_usage / (karpenter_nodepools_limit > 0)) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'Pool {{ $labels.nodepool }} has used over 90% of its limit on {{ $labels.resource_type }}.'
      - alert: FleetwrightDrainBlocked
        expr: max by (nodepool) (fleetwright_drains_longest_blocked_seconds) > 1800
        labels: {severity: warning}
        annotations:
          summary: 'A drain in pool {{ $labels.nodepool }} has been blocked for over half an hour.'
      - alert: FleetwrightSpotConcentrated
        expr: min by (nodepool) (fleetwright_nodepool_condition{type="SpotDiversified"}) == 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: 'One instance type has more than its share of the spot capacity of pool {{ $labels.nodepool }}.'
      - alert: FleetwrightDisruptionPaused
        expr: max by (nodepool) (fleetwright_nodepool_condition{type="DisruptionPaused"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'So many nodes look unhealthy that none of pool {{ $labels.nodepool }} is repaired or retired.'
      - alert: FleetwrightActorRestarting
        expr: sum by (actor) (increase(fleetwright_actor_restarts_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: 'The {{ $labels.actor }} actor has panicked.'
      - alert: FleetwrightMailboxFilling
        expr: max by (actor) (fleetwright_actor_mailbox_fill_ratio) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'A mailbox of the {{ $labels.actor }} actor is over 80% full.'
      - alert: FleetwrightSettingsRejected
        expr: min(fleetwright_settings_valid) == 0 or min by (nodepool) (fleetwright_nodepool_condition{type="AllSettingsApplied"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The settings file or a pool''s annotation is rejected. With a bad file, the controller would not start again.'
      - alert: FleetwrightSpansDropped
        expr: sum(rate(fleetwright_spans_dropped_total[10m])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: 'Spans are being lost, as the collector is slow or away.'
