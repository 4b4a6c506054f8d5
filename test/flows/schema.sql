CREATE TABLE ledger (id int PRIMARY KEY, note text);

-- A sequence is outside transactions, so the gate opens for every isolation level.
CREATE SEQUENCE gate MINVALUE 0 START 0;
CREATE FUNCTION pass_gate() RETURNS int LANGUAGE plpgsql AS $$
BEGIN
  WHILE (SELECT last_value FROM gate) = 1 LOOP
    PERFORM pg_sleep(0.002);
  END LOOP;
  RETURN 1;
END $$;

CREATE FUNCTION fail_with(state text) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
  RAISE 'failing with %', state USING ERRCODE = state;
END $$;

-- A row's action happens at COMMIT: 'gate', 'die', or a SQLSTATE to fail with.
CREATE TABLE at_commit (action text);
CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  CASE NEW.action
    WHEN 'gate' THEN PERFORM pass_gate();
    WHEN 'die' THEN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(10);
    ELSE PERFORM fail_with(NEW.action);
  END CASE;
  RETURN NEW;
END $$;
CREATE CONSTRAINT TRIGGER act AFTER INSERT ON at_commit INITIALLY DEFERRED
  FOR EACH ROW EXECUTE FUNCTION act();

CREATE TABLE unique_at_commit (id int UNIQUE INITIALLY DEFERRED);

-- Each row waits at the gate, and is then dropped.
CREATE TABLE sink (line text);
CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pass_gate();
  RETURN NULL;
END $$;
CREATE TRIGGER swallow BEFORE INSERT ON sink FOR EACH ROW EXECUTE FUNCTION swallow();

-- What a session has kept that the next caller could notice.
CREATE FUNCTION leftovers() RETURNS text LANGUAGE sql AS $$
  SELECT concat_ws(', ',
    CASE WHEN current_user <> 'pgev' THEN 'role' END,
    CASE WHEN current_setting('work_mem') <> '4MB' THEN 'setting' END,
    CASE WHEN current_setting('transaction_isolation') <> 'read committed' THEN 'isolation' END,
    CASE WHEN current_setting('transaction_read_only') <> 'off' THEN 'read only' END,
    CASE WHEN to_regclass('pg_temp.scratch') IS NOT NULL THEN 'temporary table' END,
    -- The tests' keys are small, unlike that of the call's own fence.
    (SELECT 'lock' FROM pg_locks WHERE locktype = 'advisory' AND classid = 0 AND pid = pg_backend_pid() LIMIT 1),
    (SELECT 'cursor' FROM pg_cursors WHERE name <> '' LIMIT 1),
    (SELECT 'statement' FROM pg_prepared_statements WHERE from_sql LIMIT 1),
    (SELECT 'channel' FROM pg_listening_channels() LIMIT 1))
$$;
