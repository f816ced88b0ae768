DECLARE
    least_allowed bigint;
BEGIN
    IF TG_OP = 'UPDATE' AND current_setting('tidings.acknowledging', true) <> '' AND pg_trigger_depth() = 1 THEN
        IF current_setting('tidings.acknowledging') <> {{.Name}} THEN
            RETURN NEW;
        END IF;
        -- This causes no change, so whatever earlier triggers did to the row is undone.
        OLD.{{.Column}} := OLD.{{.Column}} | 1;
        RETURN OLD;
    END IF;
    least_allowed := coalesce((OLD.{{.Column}}::bigint | 1) + 1, floor(date_part('epoch', clock_timestamp()))::bigint & -2);
    NEW.{{.Column}} := least_allowed + greatest(NEW.{{.Column}}::bigint - least_allowed + 1, 0) / 2 * 2;
    RETURN NEW;
EXCEPTION WHEN OTHERS THEN -- the column is gone, retyped or full
    RETURN NEW;
END
