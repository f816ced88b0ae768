
-- Made by tidings apply.
DECLARE
    change_type int := {{if .Types}}CASE entity{{range $name, $type := .Types}} WHEN {{$name}} THEN {{$type}}{{end}} END{{else}}NULL{{end}};
    data text := concat(payload); -- a cast could run a function of the caller's with the owner's rights
    parsed jsonb;
    event_id uuid := gen_random_uuid();
    refusal text;
BEGIN
    IF change_type IS NULL THEN
        refusal := format('%L is not an entity of events; give it "events: true" and run tidings apply', entity);
    ELSIF scope IS NULL THEN
        refusal := 'the scope is NULL; the root scope is the empty string';
    ELSIF octet_length(convert_to(scope, 'UTF8')) > {{.ScopeBytes}} OR cardinality(string_to_array(btrim(scope, '/'), '/')) > {{.ScopeLevels}} THEN
        refusal := 'the scope is too long; keep it to {{.ScopeBytes}} bytes and {{.ScopeLevels}} levels';
    ELSIF scope COLLATE "C" ~ '(^|/)[#+](/|$)' THEN
        refusal := 'a scope takes no wildcard; name one place, such as 5101/07';
    ELSIF scope COLLATE "C" ~ '%(?![0-9A-Fa-f]{2})' THEN
        refusal := 'the scope has a stray percent sign; write it as %25';
    ELSIF octet_length(convert_to(merge_key, 'UTF8')) > {{.MergeKeyBytes}} THEN
        refusal := 'the merge key is longer than {{.MergeKeyBytes}} bytes; shorten or hash it';
    ELSIF deliver_at NOT BETWEEN '0001-01-01 00:00Z' AND '9999-12-31 23:59:59.999999Z' THEN
        refusal := 'deliver_at must be a finite time in the years 1 to 9999; leave it out to deliver now';
    ELSIF octet_length(convert_to(data, 'UTF8')) > {{.PayloadBytes}} THEN
        refusal := 'the payload is larger than {{.PayloadBytes}} bytes; send a reference to the content';
    ELSE
        BEGIN
            parsed := data::jsonb;
        EXCEPTION WHEN data_exception OR statement_too_complex THEN
            NULL;
        END;
        IF jsonb_typeof(parsed) IS DISTINCT FROM 'object' OR parsed @? 'strict $.**{ {{- .Depth -}} }' THEN
            refusal := 'the payload must be a JSON object of at most {{.Depth}} levels, such as {"text": "..."}';
        END IF;
    END IF;
    IF refusal IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'tidings.emit: ' || refusal;
    END IF;
    INSERT INTO tidings.change (type, entity, cid, content)
    VALUES (change_type, entity, event_id::text, json_build_object('scope', scope, 'data', data::json, 'merge_key', merge_key,
        'deliver_at', to_char(deliver_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')));
    RETURN event_id;
END
