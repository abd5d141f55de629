-- Times in these tables are seconds since 1970, by the database's clock.

CREATE TABLE messenger_locks (
    name       text COLLATE "C" PRIMARY KEY,
    token      bigint NOT NULL,
    host       text NOT NULL,
    pid        integer NOT NULL,
    taken_at   float8 NOT NULL,
    expires_at float8 NOT NULL
) WITH (fillfactor = 50);

CREATE TABLE messenger_schedules (
    name          text COLLATE "C" PRIMARY KEY,
    ticks         bigint NOT NULL DEFAULT 0,        -- how many were dispatched
    last_tick     float8 NOT NULL DEFAULT 0,
    covered_until float8 NOT NULL DEFAULT 0         -- the last tick stands for all up to this time
) WITH (fillfactor = 50);

-- When each version of a schedule's timing was first seen. It has no ticks before that.
CREATE TABLE messenger_timings (
    name   text COLLATE "C" NOT NULL,
    timing text COLLATE "C" NOT NULL,
    since  float8 NOT NULL,
    PRIMARY KEY (name, timing)
);

-- The idempotency keys of finished work.
CREATE TABLE messenger_finished (
    digest     text COLLATE "C" PRIMARY KEY,
    expires_at float8 NOT NULL
);
CREATE INDEX messenger_finished_expiry ON messenger_finished (expires_at);

-- Rate limits for single keys.
CREATE TABLE messenger_rates (
    digest       text COLLATE "C" PRIMARY KEY,
    refilled_at  float8 NOT NULL DEFAULT 0,         -- when its whole burst is back
    standby_at   float8 NOT NULL DEFAULT 0,         -- the next start, once a caller was told to come back for it
    booked_until float8 NOT NULL DEFAULT 0,         -- the latest time that any caller was told
    wait         float8 NOT NULL DEFAULT 0          -- the last answer, in seconds
) WITH (fillfactor = 50);

-- What each destination of alerts has been told, by subject.
CREATE TABLE messenger_alerts (
    name    text COLLATE "C" PRIMARY KEY,
    version bigint NOT NULL,                        -- counts the changes, so that one host of many makes each
    told    text NOT NULL                           -- JSON
);

-- What workers have counted, by minute since 1970. Upkeep keeps a day of it.
CREATE TABLE messenger_minutes (
    minute          bigint NOT NULL,
    transport       text COLLATE "C" NOT NULL,
    type            text COLLATE "C" NOT NULL,
    handled         bigint NOT NULL,
    failed          bigint NOT NULL,
    dead            bigint NOT NULL,
    superseded      bigint NOT NULL,
    duplicate       bigint NOT NULL,
    handler_seconds float8 NOT NULL,
    wait_seconds    float8 NOT NULL,
    PRIMARY KEY (minute, transport, type)
);

-- The same for all time. It is never pruned, so that no metric goes down, and its rows are bounded.
CREATE TABLE messenger_totals (
    transport       text COLLATE "C" NOT NULL,
    type            text COLLATE "C" NOT NULL,
    handled         bigint NOT NULL,
    failed          bigint NOT NULL,
    dead            bigint NOT NULL,
    superseded      bigint NOT NULL,
    duplicate       bigint NOT NULL,
    handler_seconds float8 NOT NULL,
    wait_seconds    float8 NOT NULL,
    PRIMARY KEY (transport, type)
) WITH (fillfactor = 50);
