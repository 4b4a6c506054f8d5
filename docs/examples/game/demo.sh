#!/usr/bin/env bash
# Runs the game under pgev-host until its report ends. `./run demo` supplies the server.
set -euo pipefail
game=$(dirname "$0")
log=$PGEV_TMP/host.log

"$PGEV_PG_BIN/psql" -Xq -v ON_ERROR_STOP=1 -f "$game/schema.sql"

exec {report}< <(OPS_PORT=0 exec "$PGEV_BUILD/src/host/pgev-host" "$game/app.yaml" 2>"$log")
host=$!
while IFS= read -r line <&"$report"; do
    echo "$line"
    [[ $line != "The game is in"* ]] || kill -TERM "$host"
done
wait "$host" || { cat "$log" >&2 && exit 1; }
