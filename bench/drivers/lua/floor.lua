-- libpq and Lua's tables, with no driver between them.
local serve = require "bench.drivers.lua.serve"

-- What the collector costs depends on the size of the heap, so this holds the same code as pgev's driver.
require "bench.drivers.lua.calls"
require "bench.drivers.lua.probes"

local job = serve.job()
local prepare = assert(package.loadlib(os.getenv "PGEV_BUILD" .. "/bench/floor.so", "luaopen_floor"))()

serve.blocking_reads(job, prepare(job.url, job.sql))
