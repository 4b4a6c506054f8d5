-- lua-language-server, set up as docs/install.md says, finds mistakes and passes the manual's examples.
local core = require "pgev.core"
local t = require "support"

if t.shell.try "command -v lua-language-server" ~= 0 then
  return t.skip "lua-language-server is not on PATH"
end

local PRELUDE = 'local pg = require "pgev"; local db = pg.pool() '
local SETUP = t.shell.read "docs/install.md":match "```json\n(.-)```":gsub("/usr/local/share/lua/5.4", t.root .. "/lua")

-- Gives the places that it warns of, such as "a.lua:3", as a set, and its whole report.
local function check(files)
  local folder = t.shell.run { "mktemp", "-d", t.tmp .. "/project.XXXX" }
  t.shell.write(folder .. "/.luarc.json", SETUP)
  for name, text in pairs(files) do
    t.shell.write(folder .. "/" .. name, text)
  end
  local _, report = t.shell.try { "lua-language-server", "--check", folder, "--checklevel", "Warning", "--check_format",
    "pretty", "--logpath", t.tmp .. "/log", "--metapath", t.tmp .. "/meta" }
  t.contains(report, "Diagnosis complete")
  local places = {}
  for place in report:gsub("\27%[%d*m", ""):gmatch "([%w_.-]+%.lua:%d+):%d+ %[" do
    places[place] = true
  end
  return places, report
end

local MISTAKES = {
  "pg.pool { pool_sze = 3 }",
  'pg.pool { ssl_mode = "require" }',
  'db:query("", {}, { timeout = 3 })',
  'db:with { setings = { role = "player" } }',
  'db:with {}:execute_async("", {}, { orderkey = 1 })',
  'db:begin { isolaton = "serializable" }',
  'db:transaction(print, { isolation = "serialisable" })',
  'db:connection(print, { tags = "" })',
  'db:insert("t", {}, { on_conflct = "id" })',
  'db:cursor("", {}, { idle = 1 })',
  'db:copy_rows("t", {}, {}, { timeout = 1 })',
  'db:listen("c", print, { onlost = print })',
  'db:changes({ publication = "p", slots = "s" }, print)',
  'require("pgev.orm").schema(db, {}):resultset("t"):search(nil, { orderby = "id" })',
  'local _, err = db:query ""; print(err.code == "timout")',
  "local _, err = db:query_one ''; print(err and err.code ~= 'query_failed')",
  'local _, err = db:execute ""; print(err.cod)',
}

t.main_thread("it finds a misspelt option, config key or error code", function()
  local expected = {}
  for line in ipairs(MISTAKES) do
    expected["a.lua:" .. line] = true
  end
  local places, report = check { ["a.lua"] = PRELUDE .. table.concat(MISTAKES, ";\n") }
  t.equal(places, expected)
  t.contains(report, "did_you_mean_db_query_failed")
end)

t.main_thread("it knows each option, config key and error code that the driver has", function()
  local lines = { PRELUDE, "local function any() return load('')() end ---@diagnostic disable-line: need-check-nil" }
  for taker, call in pairs {
    call = 'db:query("", {}, %s)', transaction = "db:transaction(print, %s)", connection = "db:connection(print, %s)",
    view = "db:with(%s)", cursor = 'db:cursor("", {}, %s)', copy = 'db:copy_rows("", {}, {}, %s)',
    insert = 'db:insert("", {}, %s)',
    ["result set"] = 'require("pgev.orm").schema(db, {}):resultset(""):search(nil, %s)',
  } do
    for name in pairs(core.option_names[taker]) do
      lines[#lines + 1] = call:format("{ " .. name .. " = any() }") .. ";"
    end
  end
  for cell in t.shell.read "docs/pool.md":match "## Connection keys(.-)## Hooks":gmatch "\n|([^|]*)" do
    for key in cell:gmatch "`([%w_]+)`" do
      lines[#lines + 1] = ("pg.pool { %s = any() };"):format(key)
    end
  end
  local annotations = t.shell.read "lua/pgev/errors.lua"
  for code in pairs(core.retryable) do
    t.contains(annotations, ('---| "%s"'):format(code))
    lines[#lines + 1] = ("print(any().code == %q, any().code == 'FR', any().code == 'out_of_gold')"):format(code)
  end
  local places, report = check { ["a.lua"] = table.concat(lines, "\n") }
  assert(not next(places), report)
end)

t.main_thread("it passes each Lua block of the manual", function()
  local files = {}
  for page in t.shell.run "ls README.md docs/*.md":gmatch "[^\n]+" do
    local text = t.shell.read(page)
    for start, code in text:gmatch "()```lua\n(.-)```" do
      local line = select(2, text:sub(1, start):gsub("\n", "")) + 1
      files[("%s-%d.lua"):format(page:match "([^/]*)%.md", line)] = PRELUDE .. ("\n"):rep(line) .. code
    end
  end
  local places, report = check(files)
  assert(not next(places), report)
end)
