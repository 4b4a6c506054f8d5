-- Every number is a multiple of 0.25, so that sums of them are exact in any order.
CREATE TABLE players (
    id integer PRIMARY KEY, nickname text, gold bigint, level integer, rating float8, online boolean
);
INSERT INTO players
SELECT n, 'player-' || n, n::bigint * 7919 % 1000003, n % 100, n % 9973 / 4.0, n % 3 = 0
FROM generate_series(1, 100000) n;

CREATE TABLE items (id integer PRIMARY KEY, player integer, name text);
INSERT INTO items SELECT n, (n + 9) / 10, 'item-' || n FROM generate_series(1, 100000) n;
CREATE INDEX ON items (player);

-- Row 0 is the one that gets locked.
CREATE TABLE accounts (id integer PRIMARY KEY, gold integer) WITH (fillfactor = 70);
INSERT INTO accounts SELECT n, 0 FROM generate_series(0, 100000) n;

CREATE TABLE arrays (id integer PRIMARY KEY, scores integer[]);
INSERT INTO arrays
SELECT n, ARRAY(SELECT n * i * 31 % 100003 FROM generate_series(1, 100) i)
FROM generate_series(1, 1000) n;

CREATE FUNCTION noise(seed integer, size integer) RETURNS bytea RETURN (
    SELECT string_agg(decode(md5(seed || '/' || i), 'hex'), '') FROM generate_series(1, size / 16) i
);
CREATE TABLE small_blobs (id integer PRIMARY KEY, data bytea);
INSERT INTO small_blobs SELECT n, noise(n, 1024) FROM generate_series(1, 1000) n;
CREATE TABLE large_blobs (id integer PRIMARY KEY, data bytea);
INSERT INTO large_blobs SELECT n, noise(n, 1024 * 1024) FROM generate_series(1, 4) n;

CREATE TABLE documents (id integer PRIMARY KEY, body jsonb, saves integer);
INSERT INTO documents
SELECT n, (
    SELECT jsonb_build_object('version', 3, 'friends', jsonb_agg(jsonb_build_object(
        'id', id, 'nickname', nickname, 'gold', gold, 'rating', rating, 'online', online,
        'position', ARRAY[level, id * 3, -id]
    ) ORDER BY id))
    FROM players WHERE id <= 178
), 0
FROM generate_series(1, 100) n;

CREATE TABLE events (
    id integer, player integer, kind text, amount bigint, ratio float8, seen boolean, note text
) WITH (autovacuum_enabled = false);

-- What a game keeps in the database besides tables.
CREATE INDEX ON players (nickname text_pattern_ops);
CREATE VIEW veterans AS SELECT id, nickname, gold, level * 10 AS score FROM players WHERE level >= 0;
CREATE FUNCTION player(wanted integer) RETURNS SETOF players STABLE LANGUAGE sql
    AS 'SELECT * FROM players WHERE id = wanted';
CREATE FUNCTION pay(payee integer) RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    UPDATE accounts SET gold = gold + 1 WHERE id = payee;
    RETURN payee;
END $$;

CREATE TABLE profiles (id integer PRIMARY KEY, gold integer, updated_at timestamptz) WITH (fillfactor = 70);
INSERT INTO profiles SELECT n, 0 FROM generate_series(1, 100000) n;
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.updated_at = now();
    RETURN NEW;
END $$;
CREATE TRIGGER touch BEFORE UPDATE ON profiles FOR EACH ROW EXECUTE FUNCTION touch();

-- For stalls. Row 0 of guilds is the one that gets locked.
CREATE TABLE guilds (id integer PRIMARY KEY, gold integer);
INSERT INTO guilds VALUES (0, 0), (1, 0);
CREATE TABLE members (guild integer REFERENCES guilds DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE chores (ms integer);
-- It is marked stable, and spins where it could sleep, so that a read of it is plain.
CREATE FUNCTION spin(ms integer) RETURNS integer STABLE LANGUAGE plpgsql AS $$
BEGIN
    FOR turn IN 1..ms * 100000 LOOP END LOOP;
    RETURN ms;
END $$;
