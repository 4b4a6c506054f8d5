-- YCSB's table: a hashed key and ten fields of 100 bytes. `saves` is added, to count the updates.
CREATE TABLE usertable (
    ycsb_key varchar(255) PRIMARY KEY,
    field0 text, field1 text, field2 text, field3 text, field4 text,
    field5 text, field6 text, field7 text, field8 text, field9 text,
    saves integer
);
INSERT INTO usertable
SELECT 'user' || n * 2654435761 % 4294967296, f, f, f, f, f, f, f, f, f, f, 0
FROM generate_series(1, 10000) n, rpad('', 100, md5(n::text)) f;
