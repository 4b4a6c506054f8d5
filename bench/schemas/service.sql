CREATE TABLE sessions (id integer, player integer, token text, expires timestamptz);
INSERT INTO sessions SELECT n, n * 7 % 100003, md5(n::text), now() + '1 day' FROM generate_series(1, 100000) n;
ALTER TABLE sessions ADD PRIMARY KEY (id);

-- With no index, finding the top ten takes about 5 ms. Player 777 leads.
CREATE TABLE scores (id integer, nickname text, score integer) WITH (parallel_workers = 0);
INSERT INTO scores
SELECT n, 'player-' || n, CASE n WHEN 777 THEN 2000000 ELSE n * 7919 % 1000003 END FROM generate_series(1, 150000) n;
