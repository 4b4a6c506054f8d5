-- Collects a suite's tests, runs them in order, and reports in TAP.
local shell = require "support.shell"
local sys = require "support.sys"

local runner = { logs = {}, seed = tonumber(os.getenv "PGEV_SEED") or 1 }

local WATCHDOG_SECONDS = tonumber(os.getenv "PGEV_WATCHDOG") or 120
local SUSPENDED = { name = "suspended", config = {} }
local BLOCKING = { name = "blocking", config = {}, main_thread = true }
local MODES = {
  SUSPENDED,
  BLOCKING,
  { name = "unpipelined", config = { pipeline = false } },
  { name = "uncached", config = { statement_cache_size = 0 } },
}

local tests, preparations, deferred = {}, {}, {}
local mode = SUSPENDED

function runner.test(name, body)
  tests[#tests + 1] = { name = name, body = body, mode = SUSPENDED }
end

function runner.main_thread(name, body)
  tests[#tests + 1] = { name = name, body = body, mode = BLOCKING }
end

function runner.each_mode(name, body)
  for _, each in ipairs(MODES) do
    tests[#tests + 1] = { name = ("%s (%s)"):format(name, each.name), body = body, mode = each }
  end
end

-- Ends a suite that cannot run here.
function runner.skip(reason)
  print("1..0 # SKIP " .. reason)
  os.exit(0, true)
end

function runner.before_each(fn)
  preparations[#preparations + 1] = fn
end

function runner.defer(fn)
  deferred[#deferred + 1] = fn
end

local function record_log(level, message)
  table.insert(runner.logs, level .. ": " .. message)
end

-- Connection keys that config leaves out come from PG*, which name the suite's server.
function runner.pool(config)
  shell.env "PGEV_SERVER"
  local merged = { log = record_log }
  for _, source in ipairs { mode.config, config or {} } do
    for key, value in pairs(source) do
      merged[key] = value
    end
  end
  local db = require("pgev").pool(merged)
  runner.defer(function()
    db:close(1000)
  end)
  return db
end

function runner.describe(raised)
  local text = tostring(raised)
  return text:find "stack traceback" and text or debug.traceback(text, 2)
end

local function attempt(failures, fn, ...)
  local ok, failure = xpcall(fn, runner.describe, ...)
  failures[#failures + 1] = not ok and failure or nil
end

local function clean_up(failures, keep)
  while #deferred > keep do
    attempt(failures, table.remove(deferred))
  end
end

local function run_body(test)
  for _, prepare in ipairs(preparations) do
    prepare()
  end
  local wants_pool = debug.getinfo(test.body, "u").nparams > 0
  test.body(wants_pool and runner.pool() or nil, mode.name)
end

local function run_test(test)
  local failures, keep = {}, #deferred
  mode = test.mode
  math.randomseed(runner.seed)
  table.move({}, 1, #runner.logs, 1, runner.logs)
  if mode.main_thread then
    attempt(failures, run_body, test)
  else
    local pg, ended = require "pgev", false
    attempt(failures, pg.run, function()
      attempt(failures, run_body, test)
      clean_up(failures, keep)
      ended = true
      if failures[1] then
        pg.stop()
      end
    end)
    failures[1] = failures[1] or not ended and "the loop ended before the test did" or nil
  end
  clean_up(failures, keep)
  return failures
end

-- meson shows a TAP suite's stderr, but not its comments.
local function comment(lines)
  for _, line in ipairs(lines) do
    io.stderr:write(line, "\n")
  end
end

-- Runs the tests whose names contain PGEV_ONLY. True if none failed.
function runner.run()
  local count, failed = 0, false
  io.stdout:setvbuf "line"
  comment { "PGEV_SEED=" .. runner.seed }
  assert(tests[1], "the suite has no tests")
  for _, test in ipairs(tests) do
    if test.name:find(os.getenv "PGEV_ONLY" or "", 1, true) then
      count = count + 1
      local title = ("ok %d - %s"):format(count, (test.name:gsub("[#\n]", " ")))
      sys.watchdog(WATCHDOG_SECONDS, ("not %s\nBail out! It ran for %d s"):format(title, WATCHDOG_SECONDS))
      local failures = run_test(test)
      print(failures[1] and "not " .. title or title)
      if failures[1] then
        failed = true
        comment { "", "FAILED: " .. test.name, table.unpack(failures) }
        comment(runner.logs)
      end
    end
  end
  local failures = {}
  clean_up(failures, 0)
  comment(failures)
  print("1.." .. count)
  return not failed and not failures[1]
end

return runner
