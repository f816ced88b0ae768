{{if .Compute "NEW"}}#variable_conflict use_column
{{end -}}
DECLARE
    old_cid text; old_content json;
    new_cid text; new_content json;
    is_critical boolean;
    unreadable boolean := TG_OP = 'TRUNCATE';
BEGIN
    {{- template "acknowledging" .}}
    -- A block that only reads takes no transaction id.
    BEGIN
        {{- if .Compute "NEW"}}
        IF TG_OP IN ('UPDATE', 'DELETE') THEN
            {{.Compute "OLD"}}
        END IF;
        IF TG_OP IN ('UPDATE', 'INSERT') THEN
            {{.Compute "NEW"}}
        END IF;
        {{- end}}
        IF TG_OP IN ('UPDATE', 'DELETE') AND {{.Named "OLD"}} THEN
            old_cid := {{.CID "OLD"}};
            {{- with .Content "OLD"}}
            old_content := {{.}};
            {{- end}}
        END IF;
        IF TG_OP IN ('UPDATE', 'INSERT') AND {{.Named "NEW"}} THEN
            new_cid := {{.CID "NEW"}};
            {{- with .Content "NEW"}}
            new_content := {{.}};
            {{- end}}
        END IF;
        {{- if .Critical "NEW"}}
        is_critical := {{.Critical "OLD"}} <> {{.Critical "NEW"}};
        {{- end}}
    EXCEPTION WHEN OTHERS THEN
        unreadable := true;
    END;
    IF unreadable THEN
        {{template "whole" .}}
    ELSIF old_cid = new_cid THEN
        INSERT INTO tidings.change (type, entity, watched, cid, content)
        VALUES (CASE WHEN is_critical THEN {{.Type 4}} ELSE {{.Type 3}} END, {{.Subject}}, new_cid,
            {{if .Content "NEW"}}json_build_object('old', old_content, 'new', new_content){{else}}NULL{{end}});
    ELSE
        IF old_cid IS NOT NULL THEN
            INSERT INTO tidings.change (type, entity, watched, cid, content)
            VALUES ({{.Type 2}}, {{.Subject}}, old_cid, {{if .Content "OLD"}}json_build_object('old', old_content, 'new', NULL){{else}}NULL{{end}});
        END IF;
        IF new_cid IS NOT NULL THEN
            INSERT INTO tidings.change (type, entity, watched, cid, content)
            VALUES ({{.Type 1}}, {{.Subject}}, new_cid, {{if .Content "NEW"}}json_build_object('old', NULL, 'new', new_content){{else}}NULL{{end}});
        END IF;
    END IF;
    RETURN NULL;
END
