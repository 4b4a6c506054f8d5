-- The fault and delay proxy: { port, url }, and a method for each of its commands.
local Server = require "support.server"
local shell = require "support.shell"

local Proxy = {}
Proxy.__index = Proxy

function Proxy.start(target_port)
  -- popen gives only one direction.
  local fifo = shell.run 'fifo=$(mktemp -u "$PGEV_TMP/proxy.XXXXXX") && mkfifo "$fifo" && echo "$fifo"'
  local command = ('exec "$PGEV_PROXY" %d >%s'):format(target_port, shell.quote(fifo))
  local proxy = { commands = assert(io.popen(command, "w")), replies = assert(io.open(fifo)) }
  os.remove(fifo)
  proxy.port = math.tointeger(tonumber(proxy.replies:read() or error "the proxy did not start"))
  proxy.url = Server.url_at(proxy.port)
  return setmetatable(proxy, Proxy)
end

local function ask(proxy, line)
  assert(proxy.commands:write(line, "\n"):flush())
  return assert(proxy.replies:read(), "the proxy has ended")
end

local COMMANDS = [[forward refuse hang_up ignore silence resume drop_replies disconnect reset
  delay delay_cancel detach_cancels cut_up cut_down target clear]]

for name in COMMANDS:gmatch "%S+" do
  Proxy[name] = function(self, number)
    local reply = ask(self, number and name .. " " .. number or name)
    assert(reply == "ok", reply)
  end
end

function Proxy:stats()
  local stats = {}
  for name, count in ask(self, "stats"):gmatch "([%w_]+)=(%d+)" do
    stats[name] = tonumber(count)
  end
  return stats
end

function Proxy:stop()
  if io.type(self.commands) == "file" then
    ask(self, "quit")
    self.replies:close()
    assert(self.commands:close())
  end
end

return Proxy
