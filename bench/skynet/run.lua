-- Reads by key in the real skynet, beside pgmoon: `./run bench skynet [ROUNDS]`. PGEV_SKYNET names a
-- built skynet, and PGEV_PGMOON the folder that holds pgmoon.lua.
local run_skynet = require "support.skynet"
local shell = require "support.shell"

local here = shell.env "PGEV_ROOT" .. "/bench/skynet/"
local pgmoon = shell.env "PGEV_PGMOON"
package.path = ("%s;%s/?.lua;%s?.lua"):format(package.path, pgmoon, here)

shell.run { shell.env "PGEV_PG_BIN" .. "/psql", "-Xqf", shell.env "PGEV_ROOT" .. "/bench/schema.sql" }
local status, output = run_skynet({
  main = shell.read(here .. "main.lua"),
  reader = shell.read(here .. "reader.lua"),
}, tonumber(shell.run "nproc"), ("ROUNDS=%d"):format(arg[1] or 5))
print((output:gsub("[^\n]*LAUNCH[^\n]*\n?", "")))
os.exit(status == 0 and output:find "pgev / pgmoon" ~= nil and not output:find "MISSED")
