-- pgev.pgmoon's interface. The cases run in nginx's content phase and, where they can, in plain LuaJIT.
local Nginx = require "nginx.server"
local t = require "support"

if not Nginx.is_present then
  t.skip "needs nginx with ngx_lua: use ./run test, or set PGEV_NGINX"
end

local nginx = Nginx.start { server = [[
  location = /case {
    content_by_lua_block { ngx.print(require("nginx.kit").run(ngx.var.arg_module, ngx.var.arg_number)) }
  }
]] }
t.defer(function() nginx:stop() end)

for _, module in ipairs { "nginx.cases.queries", "nginx.cases.sharing" } do
  for number, case in ipairs(require(module)) do
    t.main_thread("in nginx, " .. case.name, function()
      local answer = nginx:get(("/case?module=%s&number=%d"):format(module, number))
      assert(answer == "ok", answer .. "\n" .. nginx:log())
    end)
  end
end

for number, case in ipairs(require "nginx.cases.queries") do
  t.main_thread("in plain LuaJIT, " .. case.name, function()
    local code = ("package.path, package.cpath = %q, %q; print(require('nginx.kit').run('nginx.cases.queries', %d))")
      :format(Nginx.path, Nginx.cpath, number)
    local answer = t.shell.run(Nginx.env .. "luajit -e " .. t.shell.quote(code))
    assert(answer:match "[^\n]*$" == "ok", answer) -- warnings may come first
  end)
end
