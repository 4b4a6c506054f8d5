-- pgev: a non-blocking PostgreSQL driver for Lua coroutines.
local resident = require "pgev.resident"
if resident.find "pgev" then
  return resident.find "pgev"
end

local core = require "pgev.core"
local errors = require "pgev.errors"
local fragment = require "pgev.fragment"
local future = require "pgev.future"
local metrics = require "pgev.metrics"
local pool = require "pgev.pool"
local task = require "pgev.task"
local values = require "pgev.values"

core.set_own_source((core.source():gsub("%.lua$", "")))

---@class pgev
local pg = {
  ---@type string
  version = core.version,

  pool = pool.new,
  metrics = metrics.render,

  ---SQL NULL, where nil cannot stand.
  ---@type userdata
  null = core.null,
  array = values.array,
  object = values.object,
  json = values.json,
  number = values.number,
  kind = values.kind,
  ident = values.ident,
  sql = fragment.sql,
  join = fragment.join,
  ---Gives the JSON text, or `false, err`.
  ---@type fun(value: any): string, pgev.Error?
  json_encode = core.json_encode,
  ---Gives the value, or `false, err`.
  ---@type fun(text: string): any, pgev.Error?
  json_decode = core.json_decode,

  error = errors.new,
  is_error = errors.is_error,
  ---Raises at the first line outside pgev.
  ---@type fun(message: string)
  misuse = core.misuse,

  ---What a waiting coroutine yields.
  ---@type userdata
  PENDING = core.PENDING,
  spawn = task.spawn,
  run = task.run,
  stop = task.stop,
  fd = task.fd,
  step = task.step,
  wrap = task.wrap,
  scheduler = task.scheduler,
  on_error = task.on_error,
  ---Suspends the caller; where it cannot yield, runs pgev's loop meanwhile.
  ---@type fun(ms: number)
  sleep = core.sleep,
  ---Monotonic milliseconds.
  ---@type fun(): number
  now = core.now,

  async = future.async,
  done = future.done,
  fail = future.fail,
  all = future.all,
}

errors.expose(pg)

return resident.keep("pgev", pg)
