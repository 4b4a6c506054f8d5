-- The figures that can be read from a driver's replies. `of` gives one round's figure. A case's
-- figure is the median of its rounds, or the greatest where `worst` is set. `of_case` gives a figure
-- that has no rounds.

local function units(reply, work)
    return reply.calls * (work.unit and work.rows or 1)
end

local function wait(title, fraction)
    return {
        title = title,
        worst = fraction == 1,
        of = function(reply)
            table.sort(reply.waits)
            return reply.waits[math.ceil(#reply.waits * fraction)]
        end,
    }
end

local function field(title, name)
    return {
        title = title,
        of = function(reply)
            return reply[name]
        end,
    }
end

local function share(kind)
    return {
        title = kind .. ", %",
        of_case = function(runner)
            return runner.shares[kind] * 100
        end,
    }
end

return {
    rate = {
        title = "UNITs/s",
        higher_wins = true,
        of = function(reply, work)
            return units(reply, work) / reply.seconds
        end,
    },
    time = {
        title = "µs/UNIT",
        of = function(reply, work)
            return reply.seconds / units(reply, work) * 1e6
        end,
    },
    cpu = {
        title = "CPU µs/UNIT",
        of = function(reply, work)
            return reply.cpu and reply.cpu / units(reply, work) * 1e6
        end,
    },
    server_cpu = {
        title = "server µs/UNIT",
        of = function(reply, work)
            return reply.server_cpu and reply.calls and reply.server_cpu / units(reply, work) * 1e6
        end,
    },
    catalog = share "catalog",
    sentinel = share "sentinel",
    p50 = wait("p50, ms", 0.5),
    p99 = wait("p99, ms", 0.99),
    longest = wait("longest, ms", 1),
    memory = field("KiB each", "kib_each"),
    peak = field("peak MiB", "peak_mib"),
    hold = field("loop held, ms", "hold_ms"),
}
