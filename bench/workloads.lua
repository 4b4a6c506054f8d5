-- The work, described once for every driver.
--
--   schema   a file of bench/schemas that holds its tables; by default they are bench/schema.sql's
--   kind     what one call is; each driver has a function of that name
--   sql      its statement; `statements` when it has several
--   keys     $1 is a random number from 1 to this
--   rows     the rows that a call must return, the first with $1 as its id, or must write
--   source   a query for the value that the call sends: a document, or a list of rows
--   ledger   a query for a number that must grow by exactly the rows that were written
--   sampled  the driver says which read it made last, for the runner to repeat
--   reset    runs before each round
--   timed    the driver records how long each call took
--   unit     figures count its rows, under this name, and not its calls
--   by_name  $1 is the nickname of that key, and $2 is 0
--   mix      each call is one of these, by their shares
--   server   settings of the server, for this workload alone
--   pooler   the calls go through PgBouncer
--   queries  how many statements a call makes, if that is not its `rows`
--   warm_up  seconds, where the usual warm-up would not reach every statement
--   cold     each round has a new pool
--   login    the user to connect as, if not the tables' owner
--   once     one run in a fresh process, with no warm-up
--   probe    instead of `kind`: a function of bench/drivers/lua/probes.lua
--   group    the file of bench/workloads that it is in, which the command line takes as a name too
local merge = require "bench.merge"

local workloads = {}
for _, group in ipairs { "public", "service", "game", "opaque", "tenants" } do
    for name, work in pairs(require("bench.workloads." .. group)) do
        workloads[name] = merge(work, { group = group })
    end
end
return workloads
