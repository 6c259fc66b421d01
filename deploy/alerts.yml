# Prometheus alert rules. `nextclick status` says more about most of them.
groups:
  - name: nextclick
    rules:
      - alert: NextclickNoWorker
        expr: absent(nextclick_partitions_owned > 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is answering clicks. Check the workers' logs, and Kafka.
      - alert: NextclickSlowAnswers
        expr: histogram_quantile(0.99, sum by (le) (rate(nextclick_latency_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of clicks wait more than 2.5 s for their answer. Add a worker if they are busy.
      - alert: NextclickLagGrowing
        expr: sum(nextclick_lag_events) > 10000 and sum(deriv(nextclick_lag_events[10m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Clicks arrive faster than they are answered. Add workers.
      - alert: NextclickManyRejects
        expr: >-
          sum by (reason) (rate(nextclick_rejects_total[10m]))
          > 0.05 * scalar(sum(rate(nextclick_events_total[10m])))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Many events are set aside: {{ $labels.reason }}. Check the tracker."
      - alert: NextclickMiskeyedEvents
        expr: sum by (cause) (rate(nextclick_miskeyed_events_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Clicks are not keyed by visitor: {{ $labels.cause }}. Check their producer."
      - alert: NextclickHitRateFell
        expr: >-
          sum(rate(nextclick_hits_total[1h])) / sum(rate(nextclick_lists_judged_total[1h]))
          < 0.5 * sum(rate(nextclick_hits_total[1d])) / sum(rate(nextclick_lists_judged_total[1d]))
          and max(increase(nextclick_lists_judged_total[1h])) > 1000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The hit rate is under half of the day's. Look for a new rule, catalog or tracker fault.
      - alert: NextclickRedisDown
        expr: min(nextclick_redis_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Workers cannot write to Redis. Lists still reach the topic, but not the gateway.
      - alert: NextclickSnapshotsStale
        expr: time() - max(nextclick_snapshot_timestamp_seconds) > 3600 and sum(rate(nextclick_events_total[30m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No snapshot was saved for an hour. Check the snapshots folder's space and rights.
      - alert: NextclickWorkerRestoring
        expr: increase(nextclick_restores_total[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its transactions or partitions. Check its log."
      - alert: NextclickNoAgents
        expr: absent(nextclick_agents_records_total{agent="sessions"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No agents run, so sessions and erasures do not reach PostgreSQL. Start them.
      - alert: NextclickAgentsBehind
        expr: max by (agent) (nextclick_agents_delay_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent {{ $labels.agent }} is over ten minutes behind. Check PostgreSQL, or add agents."
      - alert: NextclickAgentsSkipping
        expr: sum by (agent) (increase(nextclick_agents_skipped_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The agent {{ $labels.agent }} passed records by. Its log names their offsets."
      - alert: NextclickSourceFailed
        expr: max(nextclick_failed_sources) > 0
        labels: {severity: warning}
        annotations:
          summary: A source of candidates raised and is set aside. The workers' logs have its error.
