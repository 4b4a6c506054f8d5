CREATE ROLE tenant;
CREATE ROLE gateway LOGIN NOINHERIT IN ROLE tenant;

-- mail_4 and mail_1000 hold the rows of that many tenants.
DO $$
DECLARE
    tenants integer;
BEGIN
    FOREACH tenants IN ARRAY ARRAY[4, 1000] LOOP
        EXECUTE format($table$
            CREATE TABLE %1$I (id integer, tenant integer, subject text, gold integer) WITH (fillfactor = 70);
            INSERT INTO %1$I SELECT n, n %% %2$s + 1, 'mail-' || n, 0 FROM generate_series(1, 100000) n;
            ALTER TABLE %1$I ADD PRIMARY KEY (id), ENABLE ROW LEVEL SECURITY;
            CREATE POLICY own_mail ON %1$I USING (tenant = current_setting('app.tenant')::integer);
            GRANT SELECT, UPDATE ON %1$I TO tenant
        $table$, 'mail_' || tenants, tenants);
    END LOOP;
END $$;
