-- things_1 to things_100, and all_things, which is their union.
DO $$
BEGIN
    FOR number IN 1..100 LOOP
        EXECUTE format($table$
            CREATE TABLE %1$I (id integer, name text, level integer, gold integer, changed_by integer)
                WITH (fillfactor = 70);
            INSERT INTO %1$I SELECT n, 'thing-' || n, (n + %2$s) %% 100, 0 FROM generate_series(1, 1000) n;
            ALTER TABLE %1$I ADD PRIMARY KEY (id)
        $table$, 'things_' || number, number);
    END LOOP;
    EXECUTE 'CREATE VIEW all_things AS '
        || (SELECT string_agg('TABLE things_' || n, ' UNION ALL ') FROM generate_series(1, 100) n);
END $$;
