# Prometheus alert rules for one deployment of genjin. docs/deploying/observability.md says how to install them.
# A `critical` alert means that customers or the CRM are kept waiting now. A `warning` can wait for working hours.
groups:
  - name: genjin
    rules:
      - alert: GenjinNoWorker
        expr: absent(genjin_ready{check="polling"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is taking work, so no flow or job moves.
          runbook_url: docs/deploying/runbook.md#no-worker

      - alert: GenjinNoBridge
        expr: absent(genjin_ready{check="queue"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No bridge answers, so WeCom's callbacks are being lost.
          runbook_url: docs/deploying/runbook.md#no-bridge

      - alert: GenjinQueueNotConsumed
        expr: max(genjin_ready{check="queue"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No bridge is keeping up with the CRM's queue.
          runbook_url: docs/deploying/runbook.md#the-queue-is-not-consumed

      # A welcome code lasts 20 seconds.
      - alert: GenjinLiveLag
        expr: max(genjin_inbox_lag_seconds{lane="live"}) > 10 or max(genjin_starts_lag_seconds{lane="live"}) > 10
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Customers' events wait for more than 10 seconds.
          runbook_url: docs/deploying/runbook.md#lag

      - alert: GenjinBacklog
        expr: >-
          max by (lane) (genjin_inbox_lag_seconds{lane!="live"}) > 900
          or max by (lane) (genjin_starts_lag_seconds{lane!="live"}) > 900
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Work in the lane {{ $labels.lane }} waits for more than 15 minutes.
          runbook_url: docs/deploying/runbook.md#lag

      - alert: GenjinJobsSlow
        expr: histogram_quantile(0.95, sum by (type, le) (rate(genjin_job_latency_seconds_bucket[10m]))) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of {{ $labels.type }} jobs take over a minute.
          runbook_url: docs/deploying/runbook.md#slow-jobs

      - alert: GenjinDeadLetters
        expr: max(genjin_dead_letters) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Dead letters are waiting to be redriven or discarded.
          runbook_url: docs/deploying/runbook.md#dead-letters

      - alert: GenjinManyDeadLetters
        expr: sum by (kind) (increase(genjin_dead_letters_added_total[10m])) > 50
        labels: {severity: critical}
        annotations:
          summary: More than 50 dead letters of the kind {{ $labels.kind }} were added in 10 minutes.
          runbook_url: docs/deploying/runbook.md#dead-letters

      - alert: GenjinResultsNotPublished
        expr: max(genjin_unpublished_results) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Jobs have ended, and their results cannot be published.
          runbook_url: docs/deploying/runbook.md#results-that-are-not-published

      - alert: GenjinStuckWorkflows
        expr: max(genjin_stuck_workflows) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Some instances fail at the same point every time, and cannot move.
          runbook_url: docs/deploying/runbook.md#stuck-workflows

      - alert: GenjinLostWorkflows
        expr: max(genjin_lost_workflows) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Some live instances have no workflow in Temporal.
          runbook_url: docs/deploying/runbook.md#lost-workflows

      # The gauge falls only with retention, so this asks whether it has risen.
      - alert: GenjinUnknownSends
        expr: max(genjin_unknown_sends) > min(min_over_time(genjin_unknown_sends[1h]))
        labels: {severity: warning}
        annotations:
          summary: In the last hour, a message may or may not have reached its customer.
          runbook_url: docs/deploying/runbook.md#unknown-sends

      - alert: GenjinClockSkew
        expr: abs(genjin_clock_skew_seconds) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The clock of {{ $labels.instance }} is more than 2 seconds from MongoDB's.
          runbook_url: docs/deploying/runbook.md#clock-skew

      - alert: GenjinSettingsRefused
        expr: genjin_settings_refused == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses an edit of the settings, and runs on older ones."
          runbook_url: docs/deploying/runbook.md#refused-settings

      - alert: GenjinRestartNeeded
        expr: genjin_settings_restart_needed == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} must be restarted for a changed setting to apply."
          runbook_url: docs/deploying/runbook.md#settings-that-need-a-restart
