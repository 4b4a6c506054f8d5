-- A subscription that records its payloads, and "lost" and "gap" where those hooks ran.
local t = require "support"

local inbox = {}

-- after(event) runs inside the handler or hook.
function inbox.open(db, channel, max_backlog, after)
  local box = { events = {} }
  local function record(event)
    table.insert(box.events, event)
    return after and after(event)
  end
  box.sub = t.ok(db:listen(channel, record, {
    max_backlog = max_backlog,
    on_lost = function()
      record "lost"
    end,
    on_gap = function(reason)
      box.reason = reason
      record "gap"
    end,
  }))
  function box.expect(events)
    pcall(t.eventually, function()
      return #box.events >= #events
    end, 30000)
    t.equal(box.events, events, "the events")
  end
  return box
end

return inbox
