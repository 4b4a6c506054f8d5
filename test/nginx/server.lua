-- A throwaway nginx with one worker, on loopback: { port, folder }. The benchmark uses it too.
local shell = require "support.shell"

local Nginx = {}
Nginx.__index = Nginx

local root, build = shell.env "PGEV_ROOT", shell.env "PGEV_BUILD"
local files = os.getenv "PGEV_NGINX" or ""

Nginx.is_present = os.getenv "PGEV_NGINX" or shell.try "test -e /usr/lib/nginx/modules/ngx_http_lua_module.so" == 0
Nginx.path = ("%s/lua/?.lua;%s/test/?.lua;%s/usr/share/lua/5.1/?.lua;"):format(root, root, files)
Nginx.cpath = build .. "/src/nginx/?.so;"
-- nginx does not free its own memory at exit.
Nginx.env = ("env LD_PRELOAD=%s ASAN_OPTIONS=detect_leaks=0:detect_odr_violation=0 "):format(
  shell.quote(os.getenv "PGEV_PRELOAD" or ""))

local CONFIG = [[
load_module @files@/usr/lib/nginx/modules/ndk_http_module.so;
load_module @files@/usr/lib/nginx/modules/ngx_http_lua_module.so;
daemon off;
@main@
user @user@;
worker_processes 1;
pid pid;
error_log log warn;
env PGPORT;
env PGEV_SERVER;
events {}
http {
  access_log off;
  client_body_temp_path temp;
  proxy_temp_path temp;
  fastcgi_temp_path temp;
  uwsgi_temp_path temp;
  scgi_temp_path temp;
  keepalive_requests 100000000;
  lua_package_path "@path@;";
  lua_package_cpath "@cpath@;";
  @http@
  server {
    listen 127.0.0.1:@port@;
    location = /ready { return 200 $pid; }
    @server@
  }
}
]]

local function await(what, condition)
  for _ = 1, 3000 do
    local value = condition()
    if value then
      return value
    end
    shell.run "sleep 0.02"
  end
  error("nginx: timed out waiting for " .. what)
end

-- parts has text for the `main`, `http` and `server` blocks, and may have a further Lua `path`.
function Nginx.start(parts)
  local self = setmetatable({ folder = shell.run 'mktemp -d "$PGEV_TMP/nginx.XXXX"' }, Nginx)
  for _ = 1, 10 do
    self.port = 10000 + tonumber(shell.run "od -An -N2 -tu2 /dev/urandom") % 20000
    shell.write(self.folder .. "/conf", (CONFIG:gsub("@(%a+)@", {
      files = files, path = Nginx.path .. (parts.path or ""), cpath = Nginx.cpath, port = self.port,
      main = parts.main or "",
      user = shell.run 'echo "$(id -un) $(id -gn)"', http = parts.http or "", server = parts.server or "",
    })))
    shell.write(self.folder .. "/log", "")
    -- The timeout ends it even if this process is killed.
    self.process = assert(io.popen(("cd %s; timeout -k 5 %d %s %s/usr/sbin/nginx -p . -c conf -e log >>log 2>&1; "
      .. "touch ended"):format(self.folder, parts.seconds or 300, Nginx.env, shell.quote(files))))
    local pid = await("it to start", function() return self:has_ended() or self:read "pid":match "%d+" end)
    if pid ~= true then
      self.pid = pid
      return self
    end
    self.process:close()
    os.remove(self.folder .. "/ended")
    assert(self:log():find "Address already in use", self:log())
  end
  error "nginx found no free port"
end

function Nginx:read(name)
  local found, text = pcall(shell.read, self.folder .. "/" .. name)
  return found and text or ""
end

function Nginx:log()
  return self:read "log"
end

function Nginx:has_ended()
  return shell.try { "test", "-e", self.folder .. "/ended" } == 0
end

function Nginx:url(path)
  return ("http://127.0.0.1:%d%s"):format(self.port, path)
end

function Nginx:curl(path)
  return "exec curl -sS --noproxy '*' --max-time 100 " .. shell.quote(self:url(path))
end

function Nginx:get(path)
  return select(2, shell.try(self:curl(path)))
end

-- Starts a request. Gives a function that waits for its body, and one that hangs up.
function Nginx:begin(path)
  local pipe = assert(io.popen("echo $$; " .. self:curl(path) .. " 2>&1"))
  local pid = pipe:read "l"
  local function finish()
    local body = pipe:read "a"
    pipe:close()
    return (body:gsub("\n$", ""))
  end
  return finish, function()
    shell.run { "kill", pid }
    finish()
  end
end

function Nginx:signal(name)
  shell.run { "kill", "-" .. name, self.pid }
end

-- After TERM, the default, the master kills a worker that takes over a second to exit.
function Nginx:stop(signal)
  if io.type(self.process) == "file" then
    if not self:has_ended() then
      self:signal(signal or "TERM")
    end
    self.process:close()
  end
end

return Nginx
