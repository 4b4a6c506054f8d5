-- The tables of TechEmpower's Framework Benchmarks.
CREATE TABLE world (id integer PRIMARY KEY, randomnumber integer NOT NULL);
INSERT INTO world SELECT n, 1 + floor(random() * 10000) FROM generate_series(1, 10000) n;

-- Like the real fortunes, these are 30 to 80 bytes long, and some are not ASCII.
CREATE TABLE fortune (id integer PRIMARY KEY, message varchar(2048) NOT NULL);
INSERT INTO fortune
SELECT n, rpad(CASE WHEN n % 4 = 0 THEN '運勢 — ' ELSE '' END, 27 + 4 * n, 'A fortune is told. ')
FROM generate_series(1, 12) n;
