local app = require "host.app"
local t = require "support"

local GOOD = [[
plugins:
  instances:
    - id: main
      package: database.postgresql
      required: true
      config:
        database: pgev
        username: pgev
        password: hunter2
        pool_size: 3
        query_timeout_ms: 9000
        settings:
          work_mem: 1234
  bindings:
    game: main
actors:
  - name: show
    script: show.lua
]]

local SHOW = [[
return { on_init = function()
  local db = assert(shield.database.postgresql "game")
  local _, row = assert(db:query_one "SHOW work_mem")
  print(("pool of %d with %s"):format(db:stats().max_size, row.work_mem))
  shield.exit()
end }
]]

local function run(yaml, ...)
  local folder = app.folder { ["app.yaml"] = yaml, ["show.lua"] = SHOW, ["broken.lua"] = "return {" }
  local command = { app.program, ... }
  command[#command + 1] = folder .. "/app.yaml"
  return t.shell.try(command)
end

local function edit(old, new)
  local from, to = assert(GOOD:find(old, 1, true))
  return GOOD:sub(1, from - 1) .. new .. GOOD:sub(to + 1)
end

local function utf16(text)
  return "\xFF\xFE" .. text:gsub(".", "%0\0")
end

for _, case in ipairs {
  { "as it is", GOOD },
  { "with CRLF and a BOM", "\xEF\xBB\xBF" .. GOOD:gsub("\n", "\r\n") },
  { "as UTF-16", utf16(GOOD) },
  { "between document markers", "---\n" .. GOOD .. "---\n" },
  { "with a quoted number", edit("pool_size: 3", 'pool_size: "3"') },
  { "with YAML's other booleans", edit("pool_size: 3", "pool_size: 3\n        pipeline: No") },
  { "with an empty password", edit(" hunter2", "") },
  { "with `user`", edit("username", "user") },
  { "with a list of bindings", edit("game: main", "- { name: game, instance: main }") },
  { "with other keys, even unset variables in them", GOOD .. "app:\n  name: ${PGEV_UNSET}\n" },
  { "with variables and defaults", edit("1234", "${PGEV_UNSET:1}${PGEV_TWO}${PGEV_UNSET:${PGEV_UNSET:34}}") },
  { "with a merged anchor", "x: &x { pool_size: 3, database: other }\n" .. edit("pool_size: 3", "<<: *x") },
  { "with another optional plugin", edit("    - id", "    - { id: r, package: cache.redis, required: no }\n    - id") },
} do
  t.test("app.yaml means the same " .. case[1], function()
    t.setenv("PGEV_TWO", "2")
    local status, output = run(case[2])
    t.contains(output, "pool of 3 with 1234kB")
    t.equal(status, 0)
  end)
end

local CONFIG = "plugins.instances[1].config"

for _, case in ipairs {
  { "an unknown config key", edit("pool_size", "poolsize"), CONFIG, "poolsize" },
  { "a value out of range", edit("size: 3", "size: 0"), CONFIG, "pool_size" },
  { "a value with a unit", edit("9000", "9s"), CONFIG, "query_timeout_ms" },
  { "a key with no value", edit("size: 3", "size:"), CONFIG .. ".pool_size: has no value" },
  { "a list for a value", edit("size: 3", "size: [3]"), CONFIG, "'pool_size' must be a single value" },
  { "no database", edit("database: pgev", "port: 1"), CONFIG, "'database' is required" },
  { "no username", edit("username: pgev", "port: 1"), CONFIG, "'username' is required" },
  { "a bad decode rule", edit("pool_size: 3", "decode: { json: yes }"), CONFIG, "decode.json" },
  { "a NUL in a value", edit("hunter2", '"hunter2\\0"'), "line 9: ", "NUL" },
  { "an unset variable", edit("hunter2", "hunter2${PGEV_UNSET}"), CONFIG .. ".password", "PGEV_UNSET is not set" },
  { "an unclosed variable", edit("hunter2", "${hunter2"), CONFIG .. ".password", "${NAME}" },
  { "a shell's default", edit("hunter2", "${PGEV_UNSET:-hunter2}"), CONFIG .. ".password", "no dash" },
  { "no space after a colon", "plugins: { instances: [ { id: a, config: { password:hunter2 } } ] }", "password" },
  { "a key set twice", edit("pool_size: 3", "database: x"), "line 10: database is already set on line 7" },
  { "a second document", GOOD .. "---\nactors: []\n", "line 20: a second document" },
  { "a tab for indentation", edit("    game", "\tgame"), "line 15" },
  { "a no-break space", edit("  bindings", "\u{A0}\u{A0}bindings"), "line 14: has a no-break space" },
  { "a Markdown fence", "```yaml\n" .. GOOD .. "```\n", "line 1: remove the Markdown fence" },
  { "no id", edit("id: main", "x: main"), "plugins.instances[1].id: is required" },
  { "an id used twice", edit("  bindings", "    - id: main\n  bindings"), "plugins.instances[2].id: 'main' is" },
  { "another required plugin", edit(".postgresql", ".mysql"), "plugins.instances[1].package", "database.mysql" },
  { "a bad boolean", edit("required: true", "required: maybe"), "plugins.instances[1].required: must be true" },
  { "a binding to nothing", edit("game: main", "game: mian"), "plugins.bindings.game: no instance", "has: main" },
  { "a map for a list", edit("  - name", "    name"), "actors: must be a list" },
  { "a missing script", edit("show.lua", "gone.lua"), "actors[1].script", "gone.lua" },
  { "a script that does not compile", edit("show.lua", "broken.lua"), "actors[1].script", "broken.lua:1" },
  { "a name used twice", GOOD .. "  - { name: show, script: show.lua }", "actors[2].name: 'show' is already" },
  { "a bad count", GOOD .. "    instances: many", "actors[1].instances: must be a whole number" },
  { "a port with no host", GOOD .. "ops: { listen: 9100 }", "ops.listen: must be host:port" },
  { "nothing", "# soon\n", "the file is empty" },
  { "only text", "hello", "the top level: must be a map" },
} do
  t.test("app.yaml with " .. case[1] .. " is refused with the file and the place", function()
    local status, output = run(case[2])
    t.contains(output, "app.yaml: ")
    for index = 3, #case do
      t.contains(output, case[index])
    end
    t.lacks(output, "hunter2")
    t.lacks(output, "pgev/host/")
    t.equal(status, 1)
  end)
end

t.test("a missing query_timeout_ms is warned of once", function()
  local _, output = run(edit("query_timeout_ms: 9000", ""))
  t.equal(select(2, output:gsub("query_timeout_ms is not set", "")), 1)
  t.lacks(select(2, run(GOOD)), "warn")
end)

t.test("--check reads the file but neither connects nor runs it", function()
  local proxy = t.proxy()
  local status, output = run(edit("pool_size: 3", "port: " .. proxy.port), "--check")
  t.equal({ status, output:match "app.yaml: ok$", proxy:stats().connections }, { 0, "app.yaml: ok", 0 })
  t.equal((run(edit("size: 3", "size: 0"), "--check")), 1)
end)

for _, slip in ipairs {
  { "    script: show.lua", "    instaces: 4", "actors[1].instaces: this key is ignored; did you mean 'instances'?" },
  { "    script: show.lua", "    Options: {}", "did you mean 'options'" },
  { "    game: main", "shutdown-timeout: 5", "did you mean 'shutdown_timeout_ms'" },
  { "    game: main", "ops: { litsen: ':1' }", "ops.litsen" },
} do
  t.test("--check fails on a misspelt key, and a start warns once: " .. slip[2], function()
    local yaml = edit(slip[1], slip[1] .. "\n" .. slip[2])
    local status, output = run(yaml, "--check")
    t.equal(status, 1)
    t.contains(output, slip[3])
    status, output = run(yaml)
    t.equal({ status, select(2, output:gsub("did you mean", "")) }, { 0, 1 })
  end)
end

t.test("--check passes the keys of Shield's own files", function()
  local status, output = run(GOOD .. [[
    restart: { policy: on-failure }
    network: { tcp: "0.0.0.0:8001" }
app: { name: game }
log: { level: info }
lua: { module_path: "?.lua" }
net: {}
http: {}
shutdown: { timeout: { total: 1 } }
]], "--check")
  t.equal({ status, output:match "did you mean" }, { 0 })
end)

t.test("a missing file, a folder and no argument each get a plain message", function()
  t.contains(select(2, t.shell.try { app.program, "gone.yaml" }), "gone.yaml: No such file")
  t.contains(select(2, t.shell.try { app.program, t.tmp }), "Is a directory")
  local status, output = t.shell.try { app.program }
  t.equal({ status, output:match "^usage" }, { 2, "usage" })
end)
