# The handlers are in main.go.
database: sqlite://var/cafe.db

transports:
  orders:
    retry_strategy: {max_retries: 3, delay: 1s}
  chores: {}

routing:
  coffee.order: orders
  cafe.chore: chores

pools:
  baristas:
    consume: [orders, chores] # chores get a turn only when no order waits
    processes: 2
    memory_limit: 128M
    time_limit: 1h
