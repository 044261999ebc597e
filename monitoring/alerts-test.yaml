# For `promtool test rules`. Each alert is silent at first, and fires once its cause has lasted.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'karpenter_cluster_state_synced', values: '1x10 0x40'}
    alert_rule_test: [{eval_time: 9m, alertname: FleetwrightAbsent, exp_alerts: []}]
    promql_expr_test:
      - expr: count(ALERTS{alertname="FleetwrightAbsent",alertstate="firing"})
        eval_time: 50m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fleetwright_watch_silence_seconds{kind="Pod"}', values: '5x10 0+60x40'}
    alert_rule_test: [{eval_time: 9m, alertname: FleetwrightWatchSilent, exp_alerts: []}]
    promql_expr_test:
      - expr: count(ALERTS{alertname="FleetwrightWatchSilent",alertstate="firing",kind="Pod"})
        eval_time: 50m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fleetwright_pods_oldest_pending_seconds', values: '0x10 0+60x40'}
    alert_rule_test: [{eval_time: 9m, alertname: FleetwrightPodsPending, exp_alerts: []}]
    promql_expr_test:
      - expr: count(ALERTS{alertname="FleetwrightPodsPending",alertstate="firing"})
        eval_time: 50m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fleetwright_nodepool_condition{nodepool="a",type="Ready"}', values: '1x10 0x40'}
    alert_rule_test: [{eval_time: 9m, alertname: FleetwrightPoolNotReady, exp_alerts: []}]
    promql_expr_test:
      - expr: count(ALERTS{alertname="FleetwrightPoolNotReady",alertstate="firing",nodepool="a"})
        eval_time: 50m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fleetwright_nodepool_condition{nodepool="a",type="LaunchesHealthy"}', values: '1x10 0x40'}
    alert_rule_test: [{eval_time: 9m, alertname: FleetwrightLaunchesFailing, exp_alerts: []}]
    promql_expr_test:
      - expr: count(ALERTS{alertname="FleetwrightLaunchesFailing",alertstate="firing",nodepool="a"})
        eval_time: 50m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'karpenter_nodepools_usage{nodepool="a",resource_type="cpu"}', values: '50x10 95x40'}
      - {series: 'karpenter_nodepools_limit{nodepool="a",resource_type="cpu"}', values: '100x51'}
    alert_rule_test: [{eval_time: 9m, alertname: FleetwrightPoolNearLimit, exp_alerts: []}]
    promql_expr_test:
      - expr: count(ALERTS{alertname="FleetwrightPoolNearLimit",alertstate="firing",nodepool="a",resource_type="cpu"})
        eval_time: 50m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fleetwright_drains_longest_blocked_seconds{nodepool="a"}', values: '0+60x51'}
    alert_rule_test: [{eval_time: 9m, alertname: FleetwrightDrainBlocked, exp_alerts: []}]
    promql_expr_test:
      - expr: count(ALERTS{alertname="FleetwrightDrainBlocked",alertstate="firing",nodepool="a"})
        eval_time: 50m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fleetwright_nodepool_condition{nodepool="a",type="SpotDiversified"}', values: '1x10 0x40'}
    alert_rule_test: [{eval_time: 9m, alertname: FleetwrightSpotConcentrated, exp_alerts: []}]
    promql_expr_test:
      - expr: count(ALERTS{alertname="FleetwrightSpotConcentrated",alertstate="firing",nodepool="a"})
        eval_time: 50m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fleetwright_nodepool_condition{nodepool="a",type="DisruptionPaused"}', values: '_x10 1x40'}
    alert_rule_test: [{eval_time: 9m, alertname: FleetwrightDisruptionPaused, exp_alerts: []}]
    promql_expr_test:
      - expr: count(ALERTS{alertname="FleetwrightDisruptionPaused",alertstate="firing",nodepool="a"})
        eval_time: 50m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fleetwright_actor_restarts_total{actor="pool"}', values: '0x40 1x10'}
    alert_rule_test: [{eval_time: 9m, alertname: FleetwrightActorRestarting, exp_alerts: []}]
    promql_expr_test:
      - expr: count(ALERTS{alertname="FleetwrightActorRestarting",alertstate="firing",actor="pool"})
        eval_time: 50m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fleetwright_actor_mailbox_fill_ratio{actor="pool"}', values: '0x10 0.9x40'}
    alert_rule_test: [{eval_time: 9m, alertname: FleetwrightMailboxFilling, exp_alerts: []}]
    promql_expr_test:
      - expr: count(ALERTS{alertname="FleetwrightMailboxFilling",alertstate="firing",actor="pool"})
        eval_time: 50m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fleetwright_settings_valid', values: '1x10 0x40'}
    alert_rule_test: [{eval_time: 9m, alertname: FleetwrightSettingsRejected, exp_alerts: []}]
    promql_expr_test:
      - expr: count(ALERTS{alertname="FleetwrightSettingsRejected",alertstate="firing"})
        eval_time: 50m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fleetwright_spans_dropped_total{reason="queue_full"}', values: '0x10 0+5x40'}
    alert_rule_test: [{eval_time: 9m, alertname: FleetwrightSpansDropped, exp_alerts: []}]
    promql_expr_test:
      - expr: count(ALERTS{alertname="FleetwrightSpansDropped",alertstate="firing"})
        eval_time: 50m
        exp_samples: [{value: 1}]
  # One handover is no cause, and shards that are unserved for want of a leader raise no second alert.
  - interval: 1m
    input_series:
      - {series: 'fleetwright_leader{pod="a"}', values: '1x6 0x44'}
      - {series: 'fleetwright_leader{pod="b"}', values: '0x7 1x3 0x39'}
      - {series: 'fleetwright_shards{pod="a"}', values: '6x11 0x39'}
      - {series: 'fleetwright_shards{pod="b"}', values: '6x11 0x39'}
    alert_rule_test:
      - {eval_time: 7m, alertname: FleetwrightNoLeader, exp_alerts: []}
      - {eval_time: 11m, alertname: FleetwrightNoLeader, exp_alerts: []}
      - {eval_time: 50m, alertname: FleetwrightShardsUnserved, exp_alerts: []}
    promql_expr_test:
      - expr: count(ALERTS{alertname="FleetwrightNoLeader",alertstate="firing"})
        eval_time: 50m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fleetwright_leader{pod="a"}', values: '1x50'}
      - {series: 'fleetwright_leader{pod="b"}', values: '0x50'}
      - {series: 'fleetwright_shards{pod="a"}', values: '6x50'}
      - {series: 'fleetwright_shards{pod="b"}', values: '6x10 5x39'}
    alert_rule_test: [{eval_time: 9m, alertname: FleetwrightShardsUnserved, exp_alerts: []}]
    promql_expr_test:
      - expr: count(ALERTS{alertname="FleetwrightShardsUnserved",alertstate="firing"})
        eval_time: 50m
        exp_samples: [{value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fleetwright_lease_lapses_total', values: '0 1x24 2+1x24'}
    alert_rule_test: [{eval_time: 20m, alertname: FleetwrightLeasesLapsing, exp_alerts: []}]
    promql_expr_test:
      - expr: count(ALERTS{alertname="FleetwrightLeasesLapsing",alertstate="firing"})
        eval_time: 50m
        exp_samples: [{value: 1}]
