openapi: 3.1.0
info:
  title: messenger
  version: "1"
  description: Dispatch messages, and do all that the dashboard's pages can. Every refusal is an Error.
servers:
  - url: ..
    description: Where the dashboard is served
security:
  - token: []

paths:
  /api/messages:
    post:
      operationId: dispatch
      summary: Dispatch one message. It is stored durably before the answer.
      security: [{token: []}, {dispatchToken: []}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/DispatchRequest"}}}}
      responses:
        "201": {description: Stored, content: {application/json: {schema: {$ref: "#/components/schemas/Dispatched"}}}}
        "200": {description: Dropped as a duplicate, content: {application/json: {schema: {$ref: "#/components/schemas/Dispatched"}}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listMessages
      summary: List messages by state and then by transport.
      parameters:
        - $ref: "#/components/parameters/transport"
        - {name: state, in: query, schema: {type: string, enum: [running, waiting, delayed, blocked, finished, handled, superseded, cancelled, dead]}}
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/max"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/Page"}
        default: {$ref: "#/components/responses/Error"}
  /api/messages/bulk:
    post:
      operationId: dispatchBulk
      summary: Dispatch up to 10,000 messages in 32 MiB. The database keeps all or none.
      security: [{token: []}, {dispatchToken: []}]
      requestBody:
        required: true
        content:
          application/json: {schema: {type: array, maxItems: 10000, items: {$ref: "#/components/schemas/DispatchRequest"}}}
          application/jsonl: {schema: {type: string, description: One DispatchRequest a line}}
      responses:
        "201":
          description: What became of each, in order
          content: {application/json: {schema: {type: object, properties: {messages: {type: array, items: {$ref: "#/components/schemas/Dispatched"}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/messages/{id}:
    get:
      operationId: getMessage
      summary: One message, dead letter or kept message, with its body and history.
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200": {description: The message, content: {application/json: {schema: {$ref: "#/components/schemas/Detail"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/messages/{id}/cancel:
    post:
      operationId: cancel
      summary: Remove a waiting message, or interrupt a running one.
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200":
          description: The id is in one of the lists
          content: {application/json: {schema: {type: object, properties: {removed: {$ref: "#/components/schemas/IDs"}, interrupted: {$ref: "#/components/schemas/IDs"}}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/messages/{id}/rerun:
    post:
      operationId: rerun
      summary: Dispatch a copy of a message that keep_handled has kept.
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200": {description: The copy's id, content: {application/json: {schema: {type: object, properties: {id: {type: integer, format: int64}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /api/dead-letters:
    get:
      operationId: listDeadLetters
      summary: List dead letters, newest first.
      parameters:
        - $ref: "#/components/parameters/transport"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/error"
        - $ref: "#/components/parameters/exact"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/max"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/Page"}
        default: {$ref: "#/components/responses/Error"}
  /api/dead-letters/groups:
    get:
      operationId: groupDeadLetters
      summary: Count dead letters by type and error, the largest groups first.
      parameters:
        - $ref: "#/components/parameters/transport"
        - $ref: "#/components/parameters/type"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/error"
        - $ref: "#/components/parameters/exact"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/max"
      responses:
        "200": {description: The groups, content: {application/json: {schema: {$ref: "#/components/schemas/DeadGroups"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/dead-letters/retry:
    post:
      operationId: retryDeadLetters
      summary: Move dead letters back for the workers to handle.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Choice"
                - type: object
                  properties:
                    to: {type: string, minLength: 1, description: A transport in place of each letter's origin}
                    out_of_order: {type: boolean, description: Run a letter after later messages with its key}
      responses:
        "200": {$ref: "#/components/responses/Tally"}
        default: {$ref: "#/components/responses/Error"}
  /api/dead-letters/remove:
    post:
      operationId: removeDeadLetters
      summary: Delete dead letters.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Choice"}}}}
      responses:
        "200": {$ref: "#/components/responses/Tally"}
        default: {$ref: "#/components/responses/Error"}

  /api/stats:
    get:
      operationId: getStats
      summary: The state of each transport, from the shared snapshot.
      responses:
        "200":
          description: By transport
          content: {application/json: {schema: {type: object, properties: {transports: {type: object, additionalProperties: {$ref: "#/components/schemas/TransportStats"}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/activity:
    get:
      operationId: getActivity
      summary: The counters behind the charts.
      parameters: [{name: span, in: query, schema: {type: string, enum: [hour, day], default: hour}}]
      responses:
        "200": {description: The counts, content: {application/json: {schema: {$ref: "#/components/schemas/Activity"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/findings:
    get:
      operationId: getFindings
      summary: What the doctor's quick checks find, faults first.
      responses:
        "200":
          description: The findings
          content: {application/json: {schema: {type: object, properties: {findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/transports/{name}/pause:
    post:
      operationId: pause
      summary: Stop workers from claiming a transport's messages.
      parameters: [{$ref: "#/components/parameters/name"}]
      responses:
        "200": {$ref: "#/components/responses/Changed"}
        default: {$ref: "#/components/responses/Error"}
  /api/transports/{name}/resume:
    post:
      operationId: resume
      summary: End a pause.
      parameters: [{$ref: "#/components/parameters/name"}]
      responses:
        "200": {$ref: "#/components/responses/Changed"}
        default: {$ref: "#/components/responses/Error"}

  /api/workers:
    get:
      operationId: listWorkers
      summary: The workers and supervisors of all hosts.
      responses:
        "200":
          description: By host, pool and pid
          content:
            application/json:
              schema:
                type: object
                properties:
                  workers: {type: array, items: {$ref: "#/components/schemas/Worker"}}
                  supervisors: {type: array, items: {$ref: "#/components/schemas/Supervisor"}}
        default: {$ref: "#/components/responses/Error"}
  /api/workers/stop:
    post:
      operationId: stopWorkers
      summary: Ask workers to finish what they are running and exit.
      requestBody: {content: {application/json: {schema: {type: object, properties: {pool: {type: string, minLength: 1, description: Without it all workers are asked}}}}}}
      responses:
        "200":
          description: Whom it reached
          content: {application/json: {schema: {type: object, properties: {reached: {type: integer}, hosts: {type: integer}, silent: {type: integer}}}}}
        default: {$ref: "#/components/responses/Error"}

  /api/schedules:
    get:
      operationId: listSchedules
      summary: The config's schedules, with their last and next ticks.
      responses:
        "200":
          description: In the config's order
          content: {application/json: {schema: {type: object, properties: {schedules: {type: array, items: {$ref: "#/components/schemas/Schedule"}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/schedules/{name}/run:
    post:
      operationId: runSchedule
      summary: Dispatch a schedule's message now.
      parameters: [{$ref: "#/components/parameters/name"}]
      responses:
        "200":
          description: What became of it
          content: {application/json: {schema: {type: object, properties: {messages: {type: array, items: {$ref: "#/components/schemas/Dispatched"}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/locks:
    get:
      operationId: listLocks
      summary: The named locks that are held.
      responses:
        "200":
          description: By name
          content: {application/json: {schema: {type: object, properties: {locks: {type: array, items: {$ref: "#/components/schemas/Lock"}}}}}}
        default: {$ref: "#/components/responses/Error"}

  /api/openapi.yaml:
    get:
      operationId: getOpenAPI
      summary: This file.
      security: [{token: []}, {dispatchToken: []}]
      responses:
        "200": {description: The file, content: {application/yaml: {}}}
  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics for Prometheus.
      responses:
        "200": {description: Its text format, content: {text/plain: {}}}
  /healthz:
    get:
      operationId: getHealth
      summary: Whether workers have lately reached the database.
      security: []
      responses:
        "200": {description: They have, content: {text/plain: {}}}
        "503": {description: They have not, content: {text/plain: {}}}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: The config's http.token}
    dispatchToken: {type: http, scheme: bearer, description: The config's http.dispatch_token}

  parameters:
    id: {name: id, in: path, required: true, schema: {type: integer, format: int64}}
    name: {name: name, in: path, required: true, schema: {type: string}}
    transport: {name: transport, in: query, schema: {type: string}}
    type: {name: type, in: query, schema: {type: string}}
    key: {name: key, in: query, schema: {type: string}}
    error: {name: error, in: query, description: A part of the latest error, schema: {type: string}}
    exact: {name: exact, in: query, description: Type and error are whole and name one group, schema: {type: boolean}}
    since: {name: since, in: query, description: How lately they died, schema: {type: string, examples: [2h]}}
    max: {name: max, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
    after: {name: after, in: query, description: The next of the page before, schema: {type: string}}

  responses:
    Error:
      description: 400 bad request, 401 wrong token, 403 not allowed, 404 no such thing, 413 too large, 503 a store is away
      content: {application/json: {schema: {type: object, properties: {error: {type: string, description: The cause and the next step}}}}}
    Changed:
      description: Whether that was a change
      content: {application/json: {schema: {type: object, properties: {changed: {type: boolean}}}}}
    Page:
      description: One page. It has next if another follows.
      content: {application/json: {schema: {type: object, properties: {messages: {type: array, items: {$ref: "#/components/schemas/Message"}}, next: {type: string}}}}}
    Tally:
      description: What became of the chosen letters
      content:
        application/json:
          schema:
            type: object
            properties:
              selected: {type: integer}
              retried: {type: integer}
              removed: {type: integer}
              superseded: {type: integer}
              dry_run: {type: boolean}
              skipped:
                type: array
                items: {type: object, properties: {reason: {type: string}, note: {type: string}, count: {type: integer}, ids: {$ref: "#/components/schemas/IDs"}}}

  schemas:
    IDs: {type: array, items: {type: integer, format: int64}}
    Time: {type: string, format: date-time}
    Headers: {type: object, additionalProperties: {type: string}}
    DispatchRequest:
      type: object
      required: [type]
      additionalProperties: false
      properties:
        type: {type: string, maxLength: 190}
        body: {description: "Any JSON up to 16 MiB, kept byte for byte. It defaults to {}."}
        delay: {type: string, examples: [30s]}
        at: {$ref: "#/components/schemas/Time"}
        ttl: {type: string, examples: [1h]}
        transport: {type: string, description: In place of the type's route}
        key: {type: string, maxLength: 190}
        key_mode: {type: string, enum: [ordered, latest, unique]}
        headers: {$ref: "#/components/schemas/Headers"}
    Dispatched:
      type: object
      properties:
        id: {type: string, description: "The first copy's. It is text, as a broker's ids are no numbers."}
        duplicate: {type: boolean, description: Every copy was dropped for its unique key}
        copies: {type: array, items: {type: object, properties: {transport: {type: string}, id: {type: string}, duplicate: {type: boolean}}}}
    Message:
      type: object
      properties:
        id: {type: integer, format: int64}
        transport: {type: string}
        type: {type: string}
        state: {type: string, enum: [running, waiting, delayed, blocked, dead, handled, superseded, cancelled]}
        key: {type: string}
        key_mode: {type: string}
        waits_for: {type: integer, format: int64, description: The message that blocks it}
        body_bytes: {type: integer}
        failures: {type: integer}
        crashes: {type: integer}
        error: {type: string}
        origin: {type: string, description: The transport where it died}
        overtaken: {type: boolean}
        created_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
        due_at: {$ref: "#/components/schemas/Time"}
        started_at: {$ref: "#/components/schemas/Time"}
        died_at: {$ref: "#/components/schemas/Time"}
        finished_at: {$ref: "#/components/schemas/Time"}
    Detail:
      allOf:
        - $ref: "#/components/schemas/Message"
        - type: object
          properties:
            body: {type: string, description: The text as it was stored}
            body_base64: {type: boolean}
            headers: {$ref: "#/components/schemas/Headers"}
            defect: {type: string, description: Why its headers cannot be read}
            handled: {type: array, items: {type: string}}
            history:
              type: array
              items: {type: object, properties: {at: {$ref: "#/components/schemas/Time"}, host: {type: string}, error: {type: string}, stack: {type: string}}}
    Choice:
      type: object
      description: Give ids, a filter, or all. An empty or null field is refused, but with exact, type and error may be "".
      properties:
        ids: {$ref: "#/components/schemas/IDs"}
        all: {type: boolean}
        transport: {type: string, description: One failure transport}
        type: {type: string}
        key: {type: string}
        error: {type: string}
        exact: {type: boolean}
        since: {type: string}
        dry_run: {type: boolean, description: "Change nothing, and foretell the tally"}
    DeadGroups:
      type: object
      properties:
        total: {type: integer}
        groups:
          type: array
          items:
            type: object
            properties:
              type: {type: string}
              error: {type: string}
              count: {type: integer}
              first_died_at: {$ref: "#/components/schemas/Time"}
              last_died_at: {$ref: "#/components/schemas/Time"}
    TransportStats:
      type: object
      properties:
        count: {type: integer, description: What can be claimed now}
        delayed: {type: integer}
        running: {type: integer}
        blocked: {type: integer}
        oldest_seconds: {type: number}
        paused: {type: boolean}
        workers: {type: [integer, "null"]}
        failure_transport: {type: boolean}
        unconfigured: {type: boolean}
        neglect: {type: object, properties: {kind: {type: string}, behind: {type: array, items: {type: string}}, note: {type: string}}}
        error: {type: string, description: Why its store could not be asked. It then stands alone.}
    Counts:
      type: object
      properties:
        handled: {type: integer}
        failed: {type: integer}
        dead: {type: integer}
        superseded: {type: integer}
        duplicate: {type: integer}
        handler_seconds: {type: number}
        wait_seconds: {type: number}
    Activity:
      type: object
      properties:
        start: {$ref: "#/components/schemas/Time"}
        step_seconds: {type: number}
        counted_seconds: {type: number, description: The time over which to take rates}
        transports: {type: object, additionalProperties: {type: array, items: {$ref: "#/components/schemas/Counts"}}}
        types:
          type: array
          items: {allOf: [{$ref: "#/components/schemas/Counts"}, {type: object, properties: {transport: {type: string}, type: {type: string}}}]}
    Finding:
      type: object
      properties: {severity: {type: string, enum: [fault, advice]}, check: {type: string}, problem: {type: string}, remedy: {type: string}}
    Process:
      type: object
      properties:
        host: {type: string}
        pid: {type: integer}
        version: {type: string}
        memory_bytes: {type: integer, format: int64}
        started_at: {$ref: "#/components/schemas/Time"}
        seen_at: {$ref: "#/components/schemas/Time"}
        stopping: {type: boolean}
        silent: {type: boolean, description: It has not renewed its lease}
    Worker:
      allOf:
        - $ref: "#/components/schemas/Process"
        - type: object
          properties:
            pool: {type: string}
            handled: {type: integer}
            transports: {type: array, items: {type: string}}
            holding: {type: integer}
            running:
              type: array
              items: {type: object, properties: {id: {type: integer, format: int64}, transport: {type: string}, type: {type: string}, key: {type: string}, seconds: {type: number}}}
    Supervisor:
      allOf:
        - $ref: "#/components/schemas/Process"
        - {type: object, properties: {detail: {description: Its own account of its pools and their exits}}}
    Schedule:
      type: object
      properties:
        name: {type: string}
        timing: {type: string}
        type: {type: string}
        transports: {type: array, items: {type: string}}
        last_tick: {$ref: "#/components/schemas/Time"}
        next_tick: {$ref: "#/components/schemas/Time"}
    Lock:
      type: object
      properties:
        name: {type: string}
        host: {type: string}
        pid: {type: integer}
        taken_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
