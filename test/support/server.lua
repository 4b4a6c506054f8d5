-- A throwaway server: { folder, data, port, url }. Its methods block.
local shell = require "support.shell"

local Server = {}
Server.__index = Server

local function postgres(...)
  return shell.run { shell.env "PGEV_POSTGRES", ... }
end

function Server.url_at(port)
  return ("postgresql://pgev@127.0.0.1:%d/pgev"):format(port)
end

function Server.at(folder)
  local port = math.tointeger(tonumber(shell.read(folder .. "/port")))
  local server = { folder = folder, data = folder .. "/data", port = port, url = Server.url_at(port) }
  return setmetatable(server, Server)
end

-- Each setting is a line of postgresql.conf.
function Server.new(...)
  return Server.at(postgres("new", ...))
end

function Server:standby(...)
  return Server.at(postgres("standby", self.folder, ...))
end

for _, action in ipairs { "start", "stop", "crash", "restart", "reload", "promote" } do
  Server[action] = function(self)
    postgres(action, self.folder)
  end
end

-- Runs through psql, a witness that does not depend on the driver. Columns are joined by "|".
function Server:sql(sql)
  local psql = shell.env "PGEV_PG_BIN" .. "/psql"
  return shell.run { "env", "PGOPTIONS=-c client_min_messages=error", psql, "-XAtq", "-d", self.url, "-c", sql }
end

-- Writes a file in the data folder that only the server's user can read.
function Server:write(name, text)
  local path = shell.write(self.data .. "/" .. name, text)
  shell.run { "chown", "--reference", self.data, path }
  shell.run { "chmod", "600", path }
  return path
end

function Server:log()
  return shell.read(self.folder .. "/log")
end

return Server
