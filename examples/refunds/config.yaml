# The handler is in main.go.
database: sqlite://var/refunds.db

transports:
  refunds:
    retry_strategy: {max_retries: 12, delay: 1s, multiplier: 2} # sits out about an hour

routing:
  refund.issue: refunds

alerts:
  - {on: dead_letter, exec: [cat]} # shows the alert in the log
  # - {on: dead_letter, mail: {dsn: "${MAILER_DSN}", from: worker@example.com, to: ops@example.com}}
