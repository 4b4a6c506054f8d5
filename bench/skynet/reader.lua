-- A service that reads by key, with one driver and one number of connections.
local load = require "load"
local skynet = require "skynet"
local socket = require "skynet.socket"

local driver, connections = ...
local open = {}

function open.pgev(size)
  local db = require("pgev.skynet").pool { pool_size = size }
  return function(key)
    return (select(2, assert(db:query_one("SELECT * FROM players WHERE id = $1", { key }))))
  end
end

-- What pgmoon needs of a socket.
local Socket = {}
Socket.__index = Socket

function Socket:connect(host, port)
  self.id = assert(socket.open(host, tonumber(port)))
  require("skynet.socketdriver").nodelay(self.id)
  return true
end

function Socket:send(data)
  return socket.write(self.id, require("pgmoon.util").flatten(data))
end

function Socket:receive(size)
  return size == 0 and "" or socket.read(self.id, size)
end

function Socket.getreusedtimes()
  return 0
end

function open.pgmoon(size)
  package.loaded.mime = {} -- LuaSocket's, which pgmoon uses only for passwords
  require("pgmoon.socket").new = function()
    return setmetatable({}, Socket), "skynet"
  end
  local free, waiting, first, last = {}, {}, 1, 0
  for i = 1, size do
    free[i] = require("pgmoon").new { host = "127.0.0.1", port = os.getenv "PGPORT", user = "pgev", database = "pgev" }
    assert(free[i]:connect())
    assert(free[i]:query "PREPARE by_key (int) AS SELECT * FROM players WHERE id = $1") -- its fastest way
  end
  return function(key)
    local turn = { connection = table.remove(free) }
    if not turn.connection then
      last, waiting[last + 1] = last + 1, turn
      skynet.wait(turn)
    end
    local rows = assert(turn.connection:query("EXECUTE by_key(" .. key .. ")"))
    if waiting[first] then
      waiting[first].connection = turn.connection
      skynet.wakeup(waiting[first])
      first, waiting[first] = first + 1, nil
    else
      free[#free + 1] = turn.connection
    end
    return rows[1]
  end
end

skynet.start(function()
  local read = open[driver](tonumber(connections))
  skynet.dispatch("lua", function(_, _, command, ...)
    if command == "read" then
      return skynet.retpack(read(...))
    end
    local callers, seconds = ...
    skynet.retpack(load(callers, seconds, read))
  end)
end)
