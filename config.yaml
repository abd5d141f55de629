# Start the workers:   worker supervise
# Send them a message: worker dispatch coffee.order '{"size":"large"}'
# After an edit:       worker check
# Every key is described in docs/config.md.

# Or postgres://user@host/name, or "${DATABASE_URL}". Paths start from this file's folder.
database: sqlite://var/messenger.db

# Queues. A message that keeps failing ends up in one more, called "failed".
transports:
  high:
    keep_handled: 1d # so that `worker show` can tell what became of a message
  async:
    keep_handled: 1d

# Which transport each type of message goes to.
routing:
  coffee.order: high
  "*": async

# What runs for each type. A command gets the JSON body on stdin;
# exit 0 is done, 65 is a permanent failure, and anything else is retried.
handlers:
  coffee.order:
    exec: echo "brewing $(cat)"
    shell: true
  cafe.chore:
    exec: [echo, chore done]

# The processes that `worker supervise` keeps running.
pools:
  main:
    consume: [high, async] # async gets a turn only when high is empty
    processes: 2
    memory_limit: 128M # past a limit, a worker finishes its message and is replaced
    time_limit: 1h
