# Alert rules for the metrics in docs/monitoring.md, scraped as the job "messenger".
# Every host serves the numbers of the whole database, so each rule takes the max over instances.
groups:
  - name: messenger
    rules:
      - alert: MessengerDown
        expr: up{job="messenger"} == 0 or messenger_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer, or cannot read its database."}

      - alert: MessengerTransportNeglected
        expr: max without (instance) (messenger_transport_neglected) == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.transport }} has messages that no worker takes. Run worker doctor."}

      - alert: MessengerCrashLoop
        expr: max without (instance) (messenger_pool_crash_loop) == 1
        labels: {severity: critical}
        annotations: {summary: "The pool {{ $labels.pool }} on {{ $labels.host }} keeps crashing."}

      - alert: MessengerBacklogOld
        expr: max without (instance) (messenger_oldest_wait_seconds unless messenger_transport_paused == 1) > 300
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A message in {{ $labels.transport }} has waited {{ $value | humanizeDuration }}."}

      - alert: MessengerFailing
        expr: |
          max without (instance) (
            rate(messenger_failed_total[10m]) / (rate(messenger_failed_total[10m]) + rate(messenger_handled_total[10m]))
          ) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of the attempts at {{ $labels.type }} fail."}

      - alert: MessengerNewDeadLetters
        expr: max without (instance) (messenger_dead_letters - min_over_time(messenger_dead_letters[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.transport }} has {{ $value }} new dead letters. Run worker failed show --stats."}

      - alert: MessengerLeftPaused
        expr: max without (instance) (messenger_transport_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.transport }} has been paused for an hour."}
