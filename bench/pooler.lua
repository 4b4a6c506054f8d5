-- PgBouncer, in transaction mode, between the proxy and the server.
local shell = require "support.shell"
local uv = require "luv"

local CONFIG = [[
[databases]
pgev = host=127.0.0.1 port=%d user=pgev
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
log_connections = 0
log_disconnections = 0
logfile = %s/log
pidfile = %s/pid
]]

local function free_port()
    local socket = uv.new_tcp()
    assert(socket:bind("127.0.0.1", 0))
    local port = socket:getsockname().port
    socket:close()
    uv.run "nowait"
    return port
end

local pooler = {}

---@param proxy table
---@return table guard has PgBouncer's own `url`; closing it stops PgBouncer, and has the proxy lead to the server again
function pooler.insert_behind(proxy)
    local server_port, port = tonumber(shell.env "PGPORT"), free_port()
    local folder = shell.run 'd=$(mktemp -d "$PGEV_TMP/pooler.XXXX") && chmod 777 "$d" && echo "$d"'
    local config = shell.write(folder .. "/ini", CONFIG:format(server_port, port, folder, folder))
    shell.run(('PATH=$PATH:/usr/sbin "$PGEV_POSTGRES" as-owner pgbouncer -q -d %s'):format(shell.quote(config)))
    proxy:target(port)
    return setmetatable({ url = ("postgresql://pgev@127.0.0.1:%d/pgev"):format(port) }, {
        __close = function()
            proxy:target(server_port)
            shell.run { "kill", shell.read(folder .. "/pid"):match "%d+" }
        end,
    })
end

return pooler
