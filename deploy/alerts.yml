# Prometheus rules, for a scrape job named hermes. Every web process reports the whole site, so the
# rules take max() and never sum() across instances.

groups:
  - name: hermes
    rules:
      - alert: HermesDown
        expr: absent(up{job="hermes"} == 1)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No web process answers Prometheus.
          description: Check the web processes, and HERMES_METRICS_KEY.
      - alert: HermesDatabaseDown
        expr: max(hermes_database_up) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: The database is away.
          description: Bring it back. Nothing else needs a restart.
      - alert: HermesDatabaseFull
        expr: max(hermes_problems{code="full_database"})
        for: 1m
        labels: {severity: page}
        annotations:
          summary: PostgreSQL's disk is full, so no message is stored.
          description: Make room. Nothing needs a restart.
      - alert: HermesNoWorker
        expr: max(hermes_workers) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: No worker is running, so nothing is answered.
          description: Start one. Messages wait meanwhile.
      - alert: HermesNoBeat
        expr: max(hermes_beat_up) == 0 and max(hermes_workers) > 0
        for: 3m
        labels: {severity: page}
        annotations:
          summary: No tick arrives, so no job runs.
          description: Check beat and Redis.
      - alert: HermesQueueSlow
        expr: max(hermes_queue_age_seconds{lane="turns"}) > 60 unless on () hermes_problems{code="paused"}
        for: 2m
        labels: {severity: page}
        annotations:
          summary: A message has waited over a minute for a worker.
          description: Add a worker.
      - alert: HermesPlatformDown
        expr: max by (platform) (hermes_platform_up) == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: The platform {{ $labels.platform }} is not connected.
          description: The console's overview has the cause.
      - alert: HermesTurnsFailing
        expr: >-
          max(hermes_recent_turns{outcome="failed"}) >= 3
          and max(hermes_recent_turns{outcome="failed"}) > max(hermes_recent_turns{outcome="answered"}) / 10
        for: 5m
        labels: {severity: page}
        annotations:
          summary: More than one turn fails for every ten answered.
          description: A failed turn's trace has the cause, most often the model's provider.
      - alert: HermesOutboxSlow
        expr: max(hermes_outbox_age_seconds) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A reply has waited over five minutes to be sent.
          description: The console's deliveries have the cause.
      - alert: HermesRepliesSlow
        expr: max(hermes_recent_reply_seconds{percentile="50"}) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Half of the replies take over a minute.
          description: A turn's trace shows where its time went.
      - alert: HermesDiskLow
        expr: hermes_disk_free_bytes < 2^30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The home's disk on {{ $labels.instance }} has under 1 GB left.
          description: Make room, or keep data for less long.
      - alert: HermesNeedsAnAdmin
        expr: max by (code) (hermes_problems{code!~"no_worker|no_beat|slow_queue|slow_delivery|platform|turn_failed|low_disk|full_database"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The console reports {{ $labels.code }}.
          description: Its overview has the next step.
