openapi: 3.0.3
info:
  title: tidings feed
  version: "1"
  description: A hub's records and changes, as one grant sees them. protocol.md explains how the routes work together.
servers:
  - {url: /, description: The hub that grants the token. A token that several hubs grant is refused with 400.}
  - {url: "/hubs/{hub}", description: The hub of that name., variables: {hub: {default: edu}}}
security:
  - token: []
paths:
  /v1/feed:
    get:
      operationId: page
      summary: The page that follows a cursor
      parameters:
        - {name: cursor, in: query, schema: {type: string}, description: "From the last answer. Without it, the current records come first."}
        - {name: since, in: query, schema: {type: string}, example: "2026-09-01T08:00:00Z", description: "Without a cursor, start with the batches made from this time on. RFC 3339 or Unix seconds."}
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/entities"
        - $ref: "#/components/parameters/wait"
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 20000, default: 1000}, example: 10, description: About how many entries to send. A message is never split.}
        - {name: reload, in: query, schema: {type: boolean, default: false}, example: true, description: "Start a load, and keep the cursor's position in the events, even if it was refused."}
        - {name: past_events, in: query, schema: {type: boolean, default: false}, example: true, description: A first load also sends the events that the hub still keeps.}
        - {name: consumer, in: query, schema: {type: string, maxLength: 100}, example: cache, description: Tells the hub's status that this consumer has applied all up to the cursor.}
        - {name: parked, in: query, schema: {type: integer, minimum: 0}, example: 2, description: "With consumer, the number of records that it could not apply."}
      responses:
        "200": {description: A page., content: {application/json: {schema: {$ref: "#/components/schemas/Page"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "410": {$ref: "#/components/responses/Gone"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/barrier:
    get:
      operationId: barrier
      summary: Wait until the feed holds all that was committed before the call
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/entities"
        - $ref: "#/components/parameters/wait"
      responses:
        "200": {description: A batch that includes those commits., content: {application/json: {schema: {$ref: "#/components/schemas/Barrier"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "504": {$ref: "#/components/responses/Behind"}
  /v1/state:
    get:
      operationId: state
      summary: What keeps changes to a view from the feed
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/entities"
      responses:
        "200": {description: The state., content: {application/json: {schema: {$ref: "#/components/schemas/State"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/condition:
    post:
      operationId: tell
      summary: Tell the hub's status why a consumer is stalled
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Condition"}}}}
      responses:
        "200": {description: It holds until the next one., content: {application/json: {schema: {type: object}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/audit:
    get:
      operationId: audit
      summary: Have the hub compare its records with the source and mend them, and wait for that
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/entities"
        - $ref: "#/components/parameters/wait"
        - {name: since, in: query, schema: {type: string, format: date-time}, description: The last answer's running.}
      responses:
        "200": {description: The proof or the audit under way., content: {application/json: {schema: {$ref: "#/components/schemas/Audit"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/audit/latest:
    get:
      operationId: latestAudit
      summary: As of when the last audits proved the hub's records equal to the source
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/entities"
      responses:
        "200": {description: The last proof., content: {application/json: {schema: {$ref: "#/components/schemas/Audit"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/hub:
    get:
      operationId: hub
      summary: The hub's topics, and the grant's entities and keys
      responses:
        "200": {description: The hub., content: {application/json: {schema: {$ref: "#/components/schemas/Hub"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/schemas/{id}:
    get:
      operationId: schema
      summary: A current or earlier schema of an entity
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}, description: A message's schema.}
      responses:
        "200": {description: The schema., content: {application/json: {schema: {$ref: "#/components/schemas/Schema"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/large/{id}:
    get:
      operationId: large
      summary: The body of an entry that is too large for a message
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}, description: The last part of an entry's ref.}
      responses:
        "200": {description: The body., content: {application/json: {schema: {$ref: "#/components/schemas/Body"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/applied/{subscriber}:
    get:
      operationId: applied
      summary: Wait until a subscriber has applied all that was committed before the call
      description: Served by a process that runs the subscriber's config. The token is the subscriber's own, or that of a grant whose scope contains the subscriber's.
      parameters:
        - {name: subscriber, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/wait"
      responses:
        "200": {description: All is applied or parked., content: {application/json: {schema: {$ref: "#/components/schemas/Applied"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "504": {$ref: "#/components/responses/Behind"}
  /v1/origins/{entity}/{hops}:
    get:
      operationId: origins
      summary: The entities of other hubs that this one is a copy of
      description: A site uses this to detect a subscriber that would create a loop.
      parameters:
        - {name: entity, in: path, required: true, schema: {type: string}}
        - {name: hops, in: path, required: true, schema: {type: integer, minimum: 0, maximum: 8}, description: How many hubs up to look.}
      responses:
        "200": {description: The origins that overlap the grant's scope., content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Origin"}}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/TooMany"}
        "503": {$ref: "#/components/responses/Unavailable"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: A grant's token.}
  parameters:
    scope: {name: scope, in: query, schema: {type: string}, example: 5101/07, description: The grant's scope or one below it. The default is the grant's.}
    entities: {name: entities, in: query, schema: {type: string}, example: "pupil,class", description: "Separated by commas, in the order of a load. The default is all of the grant's."}
    wait: {name: wait, in: query, schema: {type: string}, example: 30s, description: "How long to wait, at most 2m. The default is 0 for a page, and otherwise 2m."}
  responses:
    BadRequest: {description: "A parameter is unknown, malformed or past its limit.", content: {application/json: {schema: {$ref: "#/components/schemas/Refusal"}}}}
    Unauthorized: {description: The token is missing or unknown., content: {application/json: {schema: {$ref: "#/components/schemas/Refusal"}}}}
    Forbidden: {description: Outside the grant., content: {application/json: {schema: {$ref: "#/components/schemas/Refusal"}}}}
    NotFound: {description: "No such entity, schema, reference or subscriber.", content: {application/json: {schema: {$ref: "#/components/schemas/Refusal"}}}}
    Gone: {description: "The cursor is no longer valid. Ask again with reload=true, then remove the records that the new load does not include.", content: {application/json: {schema: {$ref: "#/components/schemas/Refusal"}}}}
    TooMany:
      description: The grant has exceeded its rate.
      headers: {Retry-After: {schema: {type: integer}, description: Seconds.}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Refusal"}}}
    Unavailable: {description: "A server behind the feed has failed, or an entity is stalled. Try again.", content: {application/json: {schema: {$ref: "#/components/schemas/Refusal"}}}}
    Behind: {description: The wait timed out. Ask again., content: {application/json: {schema: {$ref: "#/components/schemas/Refusal"}}}}
  schemas:
    Origin:
      type: object
      required: [hub, grant, entity, scope]
      properties:
        hub: {type: string, description: Empty if it is unreachable.}
        grant: {type: string, description: A short hash of the token that it is read with.}
        entity: {type: string}
        scope: {type: string}
    Refusal:
      type: object
      required: [error]
      properties:
        error: {type: string, description: "The cause and the remedy, for a person."}
        stalled: {$ref: "#/components/schemas/StalledError"}
    StalledError:
      type: object
      description: An entity of the view is stalled at the hub, so no barrier can be given.
      required: [entity, reason]
      properties:
        entity: {type: string}
        reason: {type: string}
    State:
      type: object
      required: [entities]
      properties:
        blocked: {$ref: "#/components/schemas/Block"}
        backlog: {type: integer, description: "The changes that are in no batch yet, up to 100,000. Only for a grant that covers everything."}
        waiting_since: {type: string, format: date-time, description: "When the oldest of those was made, whatever its entity and scope."}
        entities: {type: array, items: {$ref: "#/components/schemas/EntityState"}}
        unreported: {type: boolean, description: "A hub above this relay lacks this route, so its trouble is unknown."}
    Condition:
      type: object
      required: [consumer]
      properties:
        consumer: {type: string, maxLength: 100}
        scope: {type: string, description: The default is the grant's.}
        paused: {type: boolean}
        reasons: {type: array, items: {$ref: "#/components/schemas/Reason"}, description: Why it is stalled. The hub keeps the first 5.}
        parked: {type: integer, minimum: 0}
        differences: {type: integer, minimum: 0, description: What its last comparison with the hub left unmended.}
        verified_at: {type: string, format: date-time, description: When it was last proven equal to the source.}
    Reason:
      type: object
      required: [text]
      properties:
        entity: {type: string}
        text: {type: string, description: "For the hub's operator, without rows or secrets. The hub keeps 500 bytes."}
        since: {type: string, format: date-time}
    Block:
      type: object
      description: Why the hub makes no batches.
      required: [part, text]
      properties:
        part: {type: string, enum: [source, hub, temporal, process, feed]}
        text: {type: string}
        since: {type: string, format: date-time}
    EntityState:
      type: object
      required: [name]
      properties:
        name: {type: string}
        paused: {type: boolean}
        stalled: {type: string, description: Why the hub cannot read it.}
        loading: {type: boolean, description: A first load or a resync is under way.}
        percent: {type: integer, description: An estimate of how far that load has come.}
        loaded: {type: integer, format: int64, description: The records that the load has read. Only for a grant without a scope.}
        total: {type: integer, format: int64, description: About how many it will read. Only for a grant without a scope.}
        waiting_since: {type: string, format: date-time, description: When the oldest deferred change was taken from the source.}
        unpublishable: {type: integer, format: int64, description: The view's records that cannot be published as they are.}
        audited_at: {type: string, format: date-time, description: When the hub last compared its records with the source.}
    Page:
      type: object
      required: [messages, batches, cursor, caught_up, partial, loading, complete]
      properties:
        messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
        batches: {type: array, items: {$ref: "#/components/schemas/BatchEnd"}, description: The batches with messages that end in this page.}
        cursor: {type: string}
        caught_up: {type: boolean, description: Nothing follows the cursor yet.}
        partial: {type: boolean, description: The page ends inside a batch.}
        loading: {type: boolean, description: Current records are still to come.}
        complete: {type: boolean, description: The cursor is at a consistent state of the source.}
        made: {type: string, format: date-time, description: When the first message's batch was made. Absent from a load.}
        tip: {type: string, description: "When caught up, the id of the last batch that touched the scope."}
        setup: {type: string, description: "When it differs from the hub's, ask /v1/hub again."}
    BatchEnd:
      type: object
      required: [batch, complete, end]
      properties:
        batch: {type: integer, format: int64}
        complete: {type: boolean, description: The batch has every change that was committed in its snapshot.}
        end: {type: integer, description: The number of the page's messages up to its end.}
    Message:
      type: object
      required: [v, hub, epoch, batch, entity, scope, schema, entries]
      properties:
        v: {type: integer, enum: [1]}
        hub: {type: string}
        epoch: {type: string}
        batch: {type: integer, format: int64}
        batch_id: {type: string, description: Absent from a load.}
        part: {type: integer, minimum: 1, description: Absent from a load.}
        entity: {type: string}
        scope: {type: string}
        schema: {type: string}
        entries: {type: array, minItems: 1, maxItems: 50, items: {$ref: "#/components/schemas/Entry"}}
    Entry:
      type: object
      required: [op, type, key, version]
      properties:
        op: {type: string, enum: [insert, update, delete, leave, event]}
        type: {type: integer}
        key: {type: array, minItems: 1, items: {type: string}}
        version: {type: integer, format: int64, minimum: 1}
        data: {type: object, additionalProperties: true}
        old: {type: object, additionalProperties: true}
        ref: {type: string, description: The path of a Body that stands for data and old.}
        expires: {type: string, format: date-time, description: Drop the event after this time.}
    Body:
      type: object
      properties:
        data: {type: object, additionalProperties: true}
        old: {type: object, additionalProperties: true}
    Barrier:
      type: object
      required: [cursor, batch]
      properties:
        cursor: {type: string}
        batch: {type: integer, format: int64}
    Audit:
      type: object
      required: [fresh, mended]
      properties:
        at: {type: string, format: date-time, description: The records were proven equal as of this time. Absent if an entity has no proof.}
        fresh: {type: boolean, description: The audit began after the question.}
        reason: {type: string, description: Why it is not fresh.}
        mended: {type: integer, format: int64, description: The view's records that audits have mended since the question.}
        running: {type: string, format: date-time, description: The audit has outlasted the request. Ask again with this as since.}
    Applied:
      type: object
      required: [batch, parked]
      properties:
        batch: {type: integer, format: int64, description: The batch that the subscriber has reached.}
        parked: {type: integer, description: "The records that its target has refused, now or earlier."}
    Hub:
      type: object
      required: [name, epoch, topics, scope, schemas, setup]
      properties:
        name: {type: string}
        epoch: {type: string}
        topics: {$ref: "#/components/schemas/Topics"}
        scope: {type: string, description: The grant's.}
        schemas: {type: array, items: {$ref: "#/components/schemas/Schema"}, description: The current schema of each of the grant's entities.}
        shared: {type: array, items: {type: string}, description: The grant's entities whose records also reach every scope below their own.}
        evolving: {type: array, items: {type: string}, description: "The grant's entities that follow their tables, and may gain columns that nobody has reviewed."}
        grant: {type: string, description: "The grant's name, which is its user at the broker."}
        all_entities: {type: boolean, description: The grant also covers the entities that the hub will add.}
        pull_only: {type: boolean, description: "The grant hides columns, and has no topics."}
        keys: {$ref: "#/components/schemas/Keys"}
        loading:
          type: array
          items: {type: string}
          description: The grant's entities whose load or resync is under way, except those that are paused or stalled.
        setup: {type: string, description: "Changes whenever the topics, the keys or the entities may have."}
    Topics:
      type: object
      required: [prefix, hub]
      properties:
        prefix: {type: string}
        hub: {type: string}
        sealed: {type: boolean}
    Keys:
      type: object
      required: [generation, signer, entities]
      properties:
        generation: {type: string}
        signer: {type: string, format: byte, description: The Ed25519 public key of markers.}
        entities: {type: object, additionalProperties: {type: string, format: byte}, description: Each entity's key at the grant's scope.}
        shared:
          type: object
          description: By shared entity and by scope above the grant's, the key of the messages of exactly that scope.
          additionalProperties: {type: object, additionalProperties: {type: string, format: byte}}
    Schema:
      type: object
      required: [id, entity, engine, columns, key, scope]
      properties:
        id: {type: string}
        entity: {type: string}
        code: {type: integer, description: The entity's number in its entries' types.}
        engine: {type: string, description: The database engine whose type names the columns use.}
        columns: {type: array, items: {$ref: "#/components/schemas/Column"}}
        key: {type: array, items: {type: string}}
        scope: {type: array, items: {type: string}}
        via: {type: array, items: {type: string}, description: The hubs through which a relay has the entity.}
        events: {type: boolean, description: The entity is a stream of events.}
        withheld:
          type: array
          items: {type: string}
          description: >-
            The identities of columns that are now kept back, and whose values consumers must erase. One that the grant hides
            is given as "#" and the first 16 hex digits of its SHA-256.
    Column:
      type: object
      required: [name, kind, type, nullable]
      properties:
        name: {type: string}
        kind: {$ref: "#/components/schemas/Kind"}
        element: {$ref: "#/components/schemas/Kind"}
        type: {type: string}
        nullable: {type: boolean}
        id: {type: string, description: "The column's identity, which a rename keeps. The default is its name."}
    Kind:
      type: string
      enum: [bool, int, bigint, decimal, float, text, bytes, uuid, date, time, timestamp, instant, json, array, other]
