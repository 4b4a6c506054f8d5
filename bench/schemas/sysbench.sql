-- sysbench's OLTP tables. Its strings are groups of 11 random digits.
CREATE FUNCTION digits(groups integer) RETURNS text RETURN (
    SELECT string_agg(lpad((random() * 99999999999)::bigint::text, 11, '0'), '-') FROM generate_series(1, groups)
);

-- The last group of `c` is the row's id, so that a driver can tell that it got the right row.
CREATE TEMPORARY TABLE sbtest AS
SELECT n AS id, 1 + floor(random() * 10000) AS k, digits(9) || '-' || lpad(n::text, 11, '0') AS c, digits(5) AS pad
FROM generate_series(1, 10000) n;

DO $$
BEGIN
    FOR number IN 1..8 LOOP
        EXECUTE format('
            CREATE TABLE %1$I (id integer, k integer NOT NULL, c char(120) NOT NULL, pad char(60) NOT NULL);
            INSERT INTO %1$I TABLE sbtest;
            ALTER TABLE %1$I ADD PRIMARY KEY (id);
            CREATE INDEX ON %1$I (k)', 'sbtest' || number);
    END LOOP;
END $$;
DROP TABLE sbtest;
