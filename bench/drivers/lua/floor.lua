-- libpq and Lua's tables, with no driver between them.
local serve = require "bench.drivers.lua.serve"

local job = serve.job()
local prepare = assert(package.loadlib(os.getenv "PGEV_BUILD" .. "/bench/floor.so", "luaopen_floor"))()

serve.blocking_reads(job, prepare(job.url, job.sql))
