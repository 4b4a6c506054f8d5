-- The same work under every host. Nothing here knows whose loop it is on.
local pg = require "pgev"

return function()
  local db = pg.pool(os.getenv "PGEV_URL")

  local futures, sum = {}, 0
  for n = 1, 100 do
    futures[n] = db:query_one_async("SELECT ?::int AS n", { n })
  end
  for _, row in ipairs(select(2, assert(pg.all(futures):await()))) do
    sum = sum + row.n
  end
  print("100 queries add up to " .. sum)

  local _, err = db:query("SELECT pg_sleep(60)", nil, { timeout_ms = 200 })
  print("a slow query gives " .. err.code)

  local _, subscription = assert(db:listen("news"))
  assert(db:notify("news", "hello"))
  print("a notification says " .. select(2, assert(subscription:wait(20000))))

  local cpu = os.clock()
  subscription:wait(500)
  print(("500 ms of idling takes %.1f ms of CPU"):format((os.clock() - cpu) * 1000))

  subscription:close()
  assert(db:close())
end
