-- Queries that are run until they are prepared: a statement's first runs and its later ones may use
-- different wire formats, and must agree.
local t = require "support"

local ask = {}

function ask.row(db, sql, params, opts)
  local first = t.ok(db:query_one(sql, params, opts))
  for _ = 1, 5 do
    t.equal(t.ok(db:query_one(sql, params, opts)), first, "a later run of " .. sql)
    while db.stats and db:stats().in_use > db:stats().holding + db:stats().pending_async do
      db:pause(1) -- for its inspection
    end
  end
  return first
end

function ask.value(db, expression, params)
  return ask.row(db, ("SELECT %s AS v"):format(expression), params).v
end

-- The value must come back equal.
function ask.echo(db, type_name, value)
  t.equal(ask.value(db, "?::" .. type_name, { value }), value, type_name)
end

-- The call must fail with this code, and with each of the texts in its message.
function ask.failure(code, db, sql, params, ...)
  for _ = 1, 3 do
    local err = t.fails(code, db:query(sql, params))
    for _, part in ipairs { ... } do
      t.contains(err.message, part)
    end
  end
end

function ask.refusal(db, type_name, value, ...)
  ask.failure("invalid_parameter", db, "SELECT ?::" .. type_name, { value }, ...)
end

return ask
