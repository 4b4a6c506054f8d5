std = "lua54"
max_line_length = 120
self = false
exclude_files = { "build*", "subprojects", "**/node_modules" }

for _, path in ipairs { "lua/pgev/pgmoon.lua", "lua/pgev/pgmoon", "test/nginx/kit.lua", "test/nginx/cases",
  "bench/nginx/app.lua" } do
  files[path] = { std = "ngx_lua" }
end

-- pgev-host gives its services this global.
files["docs/examples"] = { read_globals = { "shield" } }
files["test/host"] = { read_globals = { "shield" } }
