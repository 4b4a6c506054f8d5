-- Fails if the stamps have changed. Plain SQL has no RAISE, so the setting's name is what the
-- server's log shows.
SELECT WHERE CASE WHEN (SELECT coalesce(pg_catalog.sum(version), 0) FROM (@STAMPS@) stamps) <> $7::numeric
  THEN pg_catalog.current_setting('pgev: the schema has changed, so the call is sent again') IS NULL END
