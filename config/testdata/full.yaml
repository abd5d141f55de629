database: sqlite://data/café.db
schema: jobs
auto_setup: false
lease: 20s
grace: 1m
retry_strategy: {max_retries: 5, delay: 500, multiplier: 3, max_delay: 2d, jitter: 0}
failure_transport: dead

x-slow: &slow
  timeout: none
  max_crashes: 9

transports:
  high:
  async:
    <<: *slow
    max_crashes: 2
    queue_name: default
    retry_strategy: {max_retries: 0}
    keep_handled: 1d
    rate_limit: {limit: 5, interval: 2s, burst: 3}
    max_concurrency: 4
    delay: 10s
    ttl: 1h
    on_expire: high
    failure_transport: rabbit
  inline: sync://
  rabbit: {dsn: "amqp://localhost", serializer: php, options: {prefetch: 5}, retry_strategy: unlimited}

routing:
  coffee.order: high
  # order.paid: high
  #order.sent: high
  "#.paid": [async, inline]
  "*": async

handlers:
  coffee.order: {exec: [./brew.sh, 2, ""], env: {ROAST: dark}, dir: bar, from_transport: high}
  user.sync:
    - {pipe: "python3 sync.py $HOME", shell: true, processes: 2, timeout: 5s}
    - {http: {url: "https://crm.example/hook", secret: s}, retry_strategy: {delay: 1m}}
    - {http: "https://crm.example/other"}
    - {name: note, mail: {dsn: "smtp://localhost", from: shop@example.com}}

pools:
  main:
    consume: [high:3, async]
    processes: {min: 2, max: 8}
    concurrency: 8
    limit: 100_000
    failure_limit: 10
    memory_limit: 128M
    memory_max: 1G
    time_limit: 3600
    sleep: 0.5
  php: {command: [php, bin/console], env: {A: b}, dir: /srv, processes: 3}

schedule:
  nightly:
    cron: "30 2 * * *"
    timezone: Europe/Amsterdam
    type: report.build
    body: {z: 12345678901234567890, a: [1.50, True, ~, "<é>", 2024-01-02, "7"]}
  often: {every: 90s, type: ping, transport: high}

alerts:
  - {on: dead_letter, webhook: "https://chat.example/hook"}
  - on: [old_message, crash_loop]
    older_than: 10m
    transport: high
    mail: {dsn: "smtp://localhost", from: a@example.com, to: b@example.com}
    exec: ./page.sh

http: {listen: ":9000", token: all, dispatch_token: some}
