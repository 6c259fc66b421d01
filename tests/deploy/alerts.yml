# For `promtool test rules`: a healthy site raises no alert, and one that breaks after an hour raises these.
rule_files: [../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: nextclick_partitions_owned, values: 6x60 0x60}
      - {series: nextclick_events_total, values: 0+6000x120}
      - {series: 'nextclick_rejects_total{reason="no visitor_id"}', values: 0+6x60 360+3000x60}
      - {series: 'nextclick_lag_events{partition="0"}', values: 10x60 10+5000x60}
      - {series: nextclick_redis_up, values: 1x60 0x60}
      - {series: nextclick_hits_total, values: 0+1000x120}
      - {series: nextclick_lists_judged_total, values: 0+3000x120}
      - {series: nextclick_snapshot_timestamp_seconds, values: 0+60x120}
      - {series: 'nextclick_agents_records_total{agent="sessions"}', values: 0+600x120}
      - {series: 'nextclick_agents_delay_seconds{agent="sessions"}', values: 1x60 1+60x60}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 55m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 110m
        exp_samples:
          - {labels: '{alertname="NextclickNoWorker"}', value: 1}
          - {labels: '{alertname="NextclickLagGrowing"}', value: 1}
          - {labels: '{alertname="NextclickManyRejects"}', value: 1}
          - {labels: '{alertname="NextclickRedisDown"}', value: 1}
          - {labels: '{alertname="NextclickAgentsBehind"}', value: 1}
