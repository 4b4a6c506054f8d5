-- The tables that the manual's examples use.
CREATE TABLE players (
  uid serial PRIMARY KEY,
  nickname text NOT NULL,
  gold bigint NOT NULL DEFAULT 0,
  level int NOT NULL DEFAULT 1
);

CREATE TABLE items (
  id serial PRIMARY KEY,
  uid int REFERENCES players ON DELETE CASCADE,
  name text NOT NULL
);

INSERT INTO players (nickname, gold, level) VALUES
  ('ash', 500, 12), ('birch', 120, 3), ('cedar', 900, 25), ('elm', 0, 1),
  ('fir', 75, 7), ('hazel', 310, 10), ('juniper', 250, 15);

INSERT INTO items (uid, name) VALUES (1, 'sword'), (1, 'shield'), (3, 'bow'), (7, 'staff');
