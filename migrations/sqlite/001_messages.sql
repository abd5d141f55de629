-- The PostgreSQL migration says what each column is for. Times are UTC text, which sorts.

CREATE TABLE IF NOT EXISTS messenger_messages (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at   TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
    available_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now'))
        CONSTRAINT "available_at must be UTC text as datetime() writes it"
        CHECK (available_at IS strftime('%Y-%m-%d %H:%M:%f', available_at) OR available_at IS datetime(available_at)),
    expires_at   TEXT
        CONSTRAINT "expires_at must be UTC text as datetime() writes it"
        CHECK (expires_at IS strftime('%Y-%m-%d %H:%M:%f', expires_at) OR expires_at IS datetime(expires_at)),
    ttl          REAL,

    delivered_at TEXT,
    worker       INTEGER,
    token        INTEGER,

    failures     INTEGER NOT NULL DEFAULT 0,
    crashes      INTEGER NOT NULL DEFAULT 0,
    lone_crashes INTEGER NOT NULL DEFAULT 0,

    turn         INTEGER NOT NULL DEFAULT 1,
    parked       INTEGER NOT NULL DEFAULT 0,
    overtaken    INTEGER NOT NULL DEFAULT 0,
    body_base64  INTEGER NOT NULL DEFAULT 0,

    queue_name   TEXT NOT NULL
        CONSTRAINT "queue_name must be text of at most 190 characters"
        CHECK (typeof(queue_name) = 'text' AND length(queue_name) <= 190),
    type         TEXT NOT NULL
        CONSTRAINT "type must be at most 190 characters" CHECK (length(type) <= 190),
    message_key  TEXT
        CONSTRAINT "message_key must be text of 1 to 190 characters: use NULL for no key"
        CHECK (typeof(message_key) <> 'blob' AND length(message_key) BETWEEN 1 AND 190),
    key_mode     TEXT
        CONSTRAINT "key_mode must be ordered, latest or unique"
        CHECK (key_mode = 'ordered' OR key_mode = 'latest' OR key_mode = 'unique'),
    origin       TEXT,
    handled      TEXT NOT NULL DEFAULT '',
    last_error   TEXT NOT NULL DEFAULT '',
    history      TEXT NOT NULL DEFAULT '',
    headers      TEXT NOT NULL DEFAULT '{}',
    body         TEXT NOT NULL                      -- last, so that reading the others never walks through it
);

CREATE INDEX IF NOT EXISTS messenger_messages_due ON messenger_messages (queue_name, available_at)
    WHERE NOT parked;
CREATE INDEX IF NOT EXISTS messenger_messages_key ON messenger_messages (queue_name, message_key)
    WHERE message_key IS NOT NULL AND origin IS NULL;
CREATE INDEX IF NOT EXISTS messenger_messages_dead_key ON messenger_messages (origin, message_key)
    WHERE message_key IS NOT NULL AND origin IS NOT NULL;
CREATE UNIQUE INDEX IF NOT EXISTS messenger_messages_unique ON messenger_messages (queue_name, message_key, type)
    WHERE key_mode = 'unique' AND origin IS NULL;
CREATE INDEX IF NOT EXISTS messenger_messages_expiry ON messenger_messages (expires_at)
    WHERE expires_at IS NOT NULL;

CREATE TABLE IF NOT EXISTS messenger_handled (
    id          INTEGER PRIMARY KEY,
    created_at  TEXT NOT NULL,
    finished_at TEXT NOT NULL,
    failures    INTEGER NOT NULL,
    body_base64 INTEGER NOT NULL,
    outcome     TEXT NOT NULL,
    queue_name  TEXT NOT NULL,
    type        TEXT NOT NULL,
    message_key TEXT,
    key_mode    TEXT,
    headers     TEXT NOT NULL,
    body        TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS messenger_handled_finished ON messenger_handled (queue_name, finished_at);
CREATE INDEX IF NOT EXISTS messenger_handled_key ON messenger_handled (message_key) WHERE message_key IS NOT NULL;

CREATE TABLE IF NOT EXISTS messenger_workers (
    id         INTEGER PRIMARY KEY,
    host       TEXT NOT NULL,
    pid        INTEGER NOT NULL,
    pool       TEXT NOT NULL,
    version    TEXT NOT NULL,
    supervisor INTEGER NOT NULL,
    queues     TEXT NOT NULL,
    weighted   INTEGER NOT NULL DEFAULT 0,
    elsewhere  TEXT NOT NULL DEFAULT '[]',
    stoppable  INTEGER NOT NULL,
    stop       INTEGER NOT NULL DEFAULT 0,
    voided     INTEGER NOT NULL,
    lease      REAL NOT NULL,
    started_at TEXT NOT NULL,
    renewed_at TEXT NOT NULL,
    memory     INTEGER NOT NULL,
    handled    INTEGER NOT NULL,
    detail     TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS messenger_heartbeat (
    id           INTEGER PRIMARY KEY,
    steady_since TEXT NOT NULL,
    beat_at      TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS messenger_queues (
    queue_name  TEXT PRIMARY KEY,
    paused      INTEGER NOT NULL DEFAULT 0,
    held_until  REAL NOT NULL DEFAULT 0,
    refilled_at REAL NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS messenger_slots (
    queue_name TEXT NOT NULL,
    message_id INTEGER NOT NULL,
    token      INTEGER NOT NULL,
    PRIMARY KEY (queue_name, message_id, token)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS messenger_cancels (
    message_id INTEGER PRIMARY KEY
);
