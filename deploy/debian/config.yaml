# Send a message:  sudo worker dispatch coffee.order '{"size":"large"}'
# See it handled:  journalctl -u worker
# After an edit:   sudo systemctl reload worker
# Every key is described in /usr/share/doc/messenger/config.md.

# Or postgres://user@host/name, or "${DATABASE_URL}". Changing it takes a restart.
# To let another user dispatch: sudo adduser www-data worker
database: sqlite:///var/lib/worker/messenger.db

# Every user can read this file. Put secrets in one that only the group can read,
# and use them here as "${NAME}":
#   sudo install -m 640 -g worker /dev/null /etc/worker/worker.env
# env_file: worker.env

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

# What runs for each type, as the user worker. A command gets the JSON body on stdin;
# exit 0 is done, 65 is a permanent failure, and anything else is retried.
handlers:
  coffee.order:
    exec: echo "brewing $(cat)"
    shell: true
    dir: /var/lib/worker # the default is this file's folder, which is read-only

# The processes that the service keeps running.
pools:
  main:
    consume: [high, async] # async gets a turn only when high is empty
    processes: 2
    memory_limit: 128M # past a limit, a worker finishes its message and is replaced
    time_limit: 1h
