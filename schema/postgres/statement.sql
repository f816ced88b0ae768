DECLARE
    lone_type int; lone_cid text; lone_content json;
BEGIN
    {{- template "acknowledging" .}}
    -- A block that only reads takes no transaction id. What follows it works for columns of any type.
    BEGIN
        IF TG_OP = 'UPDATE' THEN
            -- Most updates change one row and keep its key, and for those the grouping below is dear.
            SELECT {{if .Critical "r"}}CASE WHEN {{.Critical "o"}} COLLATE "C" <> {{.Critical "r"}} THEN {{.Type 4}} ELSE {{.Type 3}} END{{else}}{{.Type 3}}{{end}},
                CASE WHEN {{.Named "o"}} AND {{.Named "r"}} AND {{.CID "o"}} = {{.CID "r"}} THEN {{.CID "r"}} END,
                {{if .Content "r"}}json_build_object('old', {{.Content "o"}}, 'new', {{.Content "r"}}){{else}}NULL::json{{end}}
            INTO STRICT lone_type, lone_cid, lone_content FROM old_rows o, new_rows r;
        ELSIF TG_OP = 'DELETE' THEN
            PERFORM {{.Columns "r"}} FROM old_rows r WHERE false;
        ELSIF TG_OP = 'INSERT' THEN
            PERFORM {{.Columns "r"}} FROM new_rows r WHERE false;
        END IF;
    EXCEPTION WHEN too_many_rows OR no_data_found THEN
        lone_cid := NULL;
    WHEN OTHERS THEN
        {{template "whole" .}}
        RETURN NULL;
    END;
    IF lone_cid IS NOT NULL THEN
        INSERT INTO tidings.change (type, entity, watched, cid, content) VALUES (lone_type, {{.Subject}}, lone_cid, lone_content);
    ELSIF TG_OP = 'UPDATE' THEN
        -- Old and new rows are not paired, and a key may repeat, so they are grouped and not joined.
        INSERT INTO tidings.change (id, type, entity, watched, cid, content)
        SELECT {{template "id"}},
            CASE WHEN bool_and(is_new) THEN {{.Type 1}} WHEN NOT bool_or(is_new) THEN {{.Type 2}}
                {{- if .Critical "r"}}
                WHEN min(critical) FILTER (WHERE is_new) <> min(critical) FILTER (WHERE NOT is_new) THEN {{.Type 4}}
                {{- end}} ELSE {{.Type 3}} END,
            {{.Subject}}, cid,
            {{if .Content "r" -}}
            json_build_object('old', (min(content) FILTER (WHERE NOT is_new))::json, 'new', (min(content) FILTER (WHERE is_new))::json)
            {{- else}}NULL{{end}}
        FROM (
            SELECT false AS is_new, {{template "sides" .}} FROM old_rows r WHERE {{.Named "r"}}
            UNION ALL
            SELECT true, {{template "sides" .}} FROM new_rows r WHERE {{.Named "r"}}
        ) sides GROUP BY cid;
    ELSIF TG_OP = 'INSERT' THEN
        INSERT INTO tidings.change (id, type, entity, watched, cid, content)
        SELECT {{template "id"}},
            {{.Type 1}}, {{.Subject}}, {{.CID "r"}},
            {{with .Content "r"}}json_build_object('old', NULL, 'new', {{.}}){{else}}NULL{{end}}
        FROM new_rows r WHERE {{.Named "r"}};
    ELSIF TG_OP = 'DELETE' THEN
        INSERT INTO tidings.change (id, type, entity, watched, cid, content)
        SELECT {{template "id"}},
            {{.Type 2}}, {{.Subject}}, {{.CID "r"}},
            {{with .Content "r"}}json_build_object('old', {{.}}, 'new', NULL){{else}}NULL{{end}}
        FROM old_rows r WHERE {{.Named "r"}};
    ELSE
        {{template "whole" .}}
    END IF;
    RETURN NULL;
END

{{- define "sides"}}{{.CID "r"}} COLLATE "C" AS cid
    {{- with .Critical "r"}}, {{.}} COLLATE "C" AS critical{{end}}
    {{- with .Content "r"}}, {{.}}::text COLLATE "C" AS content{{end}}
{{- end}}

{{- /* Noting a change takes more than a nanosecond, so the next statement's ids are higher. */}}
{{- define "id"}}(SELECT (date_part('epoch', clock_timestamp()) * 1000000)::bigint * 1000) + row_number() OVER (){{end}}

{{- define "whole"}}INSERT INTO tidings.change (type, entity) VALUES ({{.Type 3}}, {{.Entity}});{{end}}

{{- define "acknowledging"}}{{if .Acknowledged}}
    IF TG_OP = 'UPDATE' AND current_setting('tidings.acknowledging', true) IN ({{.Acknowledged}}) AND pg_trigger_depth() = 1 THEN
        RETURN NULL;
    END IF;
{{- end}}{{end}}
