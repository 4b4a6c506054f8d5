CREATE TABLE players (
  uid serial PRIMARY KEY,
  nickname text NOT NULL,
  gold bigint NOT NULL CHECK (gold >= 0)
);

-- An order's id is its key, so the same order cannot be paid twice.
CREATE TABLE purchases (
  order_id text PRIMARY KEY,
  uid int NOT NULL REFERENCES players,
  item text NOT NULL,
  price int NOT NULL
);

INSERT INTO players (nickname, gold) SELECT 'player' || n, 10000 FROM generate_series(1, 1000) n;
