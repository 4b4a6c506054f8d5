-- Runs pgev-host on an app that a test writes.
local t = require "support"

if _VERSION ~= "Lua 5.4" and not package.searchpath("lyaml", package.path) then
  t.skip("pgev-host needs lyaml, which is not installed for " .. _VERSION)
end

local app = { program = t.build .. "/src/host/pgev-host" }
local Host = {}
Host.__index = Host

local folders = 0

function app.folder(files)
  folders = folders + 1
  local folder = ("%s/app %d"):format(t.tmp, folders)
  t.shell.run { "mkdir", folder }
  for name, text in pairs(files) do
    t.shell.write(folder .. "/" .. name, text)
  end
  return folder
end

local PLUGINS = [[
plugins:
  instances:
    - id: main
      required: %s
      config: { database: pgev, username: pgev, query_timeout_ms: 60000, acquire_timeout_ms: %d, %s }
  bindings: { game: main }
]]

-- Every script has these. `finish` ends the host as an operator would.
local PRELUDE = [[local t, pg, M = require "support.check", require "pgev", {}; ]]
  .. [[local db = shield.database.postgresql "game"; ]]
  .. [[local function finish() print "finished" os.execute "kill $PPID" end ]]

-- spec is { { name, body, yaml? }, ..., config = text, yaml = text, required = boolean, acquire_ms = n }.
local function write(spec)
  local files = {}
  local plugins = PLUGINS:format(spec.required ~= false, spec.acquire_ms or 60000, spec.config or "")
  local lines = { plugins, spec.yaml or "", "actors:" }
  for _, actor in ipairs(spec) do
    files[actor[1] .. ".lua"] = PRELUDE .. actor[2] .. "\nreturn M\n"
    lines[#lines + 1] = ("  - { name: %s, script: %s.lua, %s }"):format(actor[1], actor[1], actor[3] or "")
  end
  files["app.yaml"] = table.concat(lines, "\n")
  return app.folder(files) .. "/app.yaml"
end

function app.start(spec)
  local path = write(spec)
  local log = t.shell.write(path .. ".log", "")
  local quote = t.shell.quote
  local pipe = assert(io.popen(("echo $$; exec %s %s >>%s 2>&1"):format(quote(app.program), quote(path), quote(log))))
  local host = setmetatable({ pipe = pipe, pid = pipe:read("l"), log = log }, Host)
  t.defer(function()
    if host.pipe then
      host:signal "KILL"
      host:wait()
    end
  end)
  return host
end

function Host:output()
  return t.shell.read(self.log)
end

function Host:signal(name)
  t.shell.run("kill -" .. name .. " " .. self.pid)
end

function Host:wait_for(pattern)
  local ok, found = pcall(t.eventually, function()
    return self:output():match(pattern)
  end, 60000)
  return ok and found or error(("no %q in:\n%s"):format(pattern, self:output()), 2)
end

-- Gives the exit status and the output.
function Host:wait()
  local _, how, status = self.pipe:close()
  self.pipe = nil
  return how == "exit" and status or 128 + status, self:output()
end

function Host:expect(wanted)
  local status, output = self:wait()
  if status ~= wanted then
    error(("pgev-host ended with status %d, not %d:\n%s"):format(status, wanted, output), 2)
  end
  return output
end

-- Runs body as the on_init of a last service, named tester, and gives the host's output.
function app.scenario(spec, body)
  spec[#spec + 1] = { "tester", "function M.on_init(args) " .. body .. " finish() end" }
  local output = app.start(spec):expect(0)
  t.contains(output, "finished")
  return output
end

return app
