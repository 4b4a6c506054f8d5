plugins:
  instances:
    - id: main
      package: database.postgresql
      required: true
      config:
        host: ${PGHOST:127.0.0.1}
        port: ${PGPORT:5432}
        database: ${PGDATABASE:game}
        username: ${PGUSER:game}
        password: ${PGPASSWORD:}
        pool_size: 4
        min_size: 4
        query_timeout_ms: 1000
        slow_query_ms: 500
  bindings:
    database.default: main

# They stop from the bottom up, so a service goes after those that it calls.
actors:
  - name: db_player
    script: db_player.lua
  - name: world
    script: world.lua
  - name: player
    script: player.lua
  - name: crowd
    script: crowd.lua
    options:
      players: 300
      play_ms: 2000

ops:
  listen: 127.0.0.1:${OPS_PORT:9100}
