-- The tables of `pgbench --initialize --scale 4`: a branch for each connection of a pool.
CREATE TABLE pgbench_branches (bid integer PRIMARY KEY, bbalance integer, filler char(88));
INSERT INTO pgbench_branches SELECT n, 0 FROM generate_series(1, 4) n;

CREATE TABLE pgbench_tellers (tid integer PRIMARY KEY, bid integer, tbalance integer, filler char(84));
INSERT INTO pgbench_tellers SELECT n, (n + 9) / 10, 0 FROM generate_series(1, 40) n;

CREATE TABLE pgbench_accounts (aid integer, bid integer, abalance integer, filler char(84));
INSERT INTO pgbench_accounts SELECT n, (n + 99999) / 100000, 0, '' FROM generate_series(1, 400000) n;
ALTER TABLE pgbench_accounts ADD PRIMARY KEY (aid);

CREATE TABLE pgbench_history (tid integer, bid integer, aid integer, delta integer, mtime timestamp, filler char(22));
