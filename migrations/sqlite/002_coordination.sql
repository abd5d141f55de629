-- The PostgreSQL migration says what each column is for. Times are seconds since 1970.

CREATE TABLE IF NOT EXISTS messenger_locks (
    name       TEXT PRIMARY KEY,
    token      INTEGER NOT NULL,
    host       TEXT NOT NULL,
    pid        INTEGER NOT NULL,
    taken_at   REAL NOT NULL,
    expires_at REAL NOT NULL
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS messenger_schedules (
    name          TEXT PRIMARY KEY,
    ticks         INTEGER NOT NULL DEFAULT 0,
    last_tick     REAL NOT NULL DEFAULT 0,
    covered_until REAL NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS messenger_timings (
    name   TEXT NOT NULL,
    timing TEXT NOT NULL,
    since  REAL NOT NULL,
    PRIMARY KEY (name, timing)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS messenger_finished (
    digest     TEXT PRIMARY KEY,
    expires_at REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS messenger_finished_expiry ON messenger_finished (expires_at);

CREATE TABLE IF NOT EXISTS messenger_rates (
    digest       TEXT PRIMARY KEY,
    refilled_at  REAL NOT NULL DEFAULT 0,
    standby_at   REAL NOT NULL DEFAULT 0,
    booked_until REAL NOT NULL DEFAULT 0,
    wait         REAL NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS messenger_alerts (
    name    TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    told    TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS messenger_minutes (
    minute          INTEGER NOT NULL,
    transport       TEXT NOT NULL,
    type            TEXT NOT NULL,
    handled         INTEGER NOT NULL,
    failed          INTEGER NOT NULL,
    dead            INTEGER NOT NULL,
    superseded      INTEGER NOT NULL,
    duplicate       INTEGER NOT NULL,
    handler_seconds REAL NOT NULL,
    wait_seconds    REAL NOT NULL,
    PRIMARY KEY (minute, transport, type)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS messenger_totals (
    transport       TEXT NOT NULL,
    type            TEXT NOT NULL,
    handled         INTEGER NOT NULL,
    failed          INTEGER NOT NULL,
    dead            INTEGER NOT NULL,
    superseded      INTEGER NOT NULL,
    duplicate       INTEGER NOT NULL,
    handler_seconds REAL NOT NULL,
    wait_seconds    REAL NOT NULL,
    PRIMARY KEY (transport, type)
) WITHOUT ROWID;
