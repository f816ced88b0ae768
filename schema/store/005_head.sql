-- Where a site's hub stands. Each step of a batch asks, and planning this takes ten times as long as
-- running it. A function keeps its plan, even behind a pooler that keeps no prepared statement.
CREATE FUNCTION tidings_store.head(site_name text) RETURNS TABLE (
  hub_id int, revision int, epoch text, batch bigint, batch_id text, place bytea, complete boolean, drained bigint,
  log_from bigint, horizon bigint, owing boolean, resting int[], releasing boolean, next_event timestamptz, life text
) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN QUERY
  SELECT h.id, s.revision, h.epoch, h.head, b.id, b.position, b.complete, h.drained, h.log_from, h.horizon,
    EXISTS (SELECT FROM tidings_store.pending p JOIN tidings_store.entity e ON e.id = p.entity
            WHERE e.hub = h.id AND e.retry_at <= now() AND NOT e.paused),
    r.ids,
    (SELECT due_at FROM tidings_store.held WHERE hub = h.id AND due_at <= h.released AND entity <> ALL (r.ids) ORDER BY due_at LIMIT 1) IS NOT NULL,
    (SELECT due_at FROM tidings_store.held WHERE hub = h.id AND due_at > h.released ORDER BY due_at LIMIT 1),
    extract(epoch FROM pg_postmaster_start_time()) || ' ' || pg_relation_filepath(h.tableoid)
  FROM tidings_store.hub h
  JOIN tidings_store.site s ON s.name = h.site
  -- Only the primary key gives this order, so a plan made while the log was short stays good.
  CROSS JOIN LATERAL (SELECT * FROM tidings_store.batch WHERE hub = h.id AND number >= h.head ORDER BY number LIMIT 1) b
  CROSS JOIN LATERAL (SELECT ARRAY(SELECT id FROM tidings_store.entity WHERE hub = h.id AND (retry_at > now() OR paused)) AS ids OFFSET 0) r
  WHERE h.site = site_name;
END
$$;
