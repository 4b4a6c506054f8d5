"""asyncpg on uvloop. The protocol is described in bench/process.lua."""

import asyncio
import json
import sys
from random import random
from time import perf_counter, process_time

import asyncpg
import uvloop

with open(sys.argv[1]) as file:
    job = json.load(file)
sql, rows, keys = job.get("sql"), job["rows"], job.get("keys", 1)
records = [tuple(row) for row in job["input"]] if "columns" in job else None
last = {}


def count(tag):
    return int(tag.rpartition(" ")[2])


# Each kind returns how many rows it wrote.
async def query(conn, key):
    result = await conn.fetch(sql, key)
    assert len(result) == rows and result[0]["id"] == key
    last["key"], last["rows"] = key, result
    return 0


async def execute(conn, key):
    return count(await conn.execute(sql, key))


async def transaction(conn, key):
    first, second = job["statements"]
    async with conn.transaction():
        return count(await conn.execute(first, key)) + count(await conn.execute(second, key))


async def execute_many(conn, _key):
    await conn.executemany(sql, records)
    return rows


async def copy_rows(conn, _key):
    return count(await conn.copy_records_to_table(job["table"], records=records, columns=job["columns"]))


def weigh(value):
    if isinstance(value, (str, bytes)):
        return len(value)
    if isinstance(value, (list, asyncpg.Record)):
        return sum(map(weigh, value))
    return value


async def run_round(idle, seconds):
    call = globals()[job["kind"]]
    reply = {"calls": 0, "written": 0}

    async def caller():
        while perf_counter() < end:
            conn = await idle.get()
            written = await call(conn, 1 + int(random() * keys))
            idle.put_nowait(conn)
            reply["calls"] += 1
            reply["written"] += written

    cpu, start = process_time(), perf_counter()
    end = start + seconds
    await asyncio.gather(*(caller() for _ in range(job["callers"])))
    reply.update(seconds=perf_counter() - start, cpu=process_time() - cpu)
    if last:
        reply.update(key=last["key"], weight=weigh(last["rows"]))
    return reply


async def main():
    # A bare stack of connections is faster than asyncpg's pool, which resets each one it takes back.
    idle = asyncio.LifoQueue()
    for _ in range(job["pool_size"]):
        idle.put_nowait(await asyncpg.connect(job["url"]))
    for line in sys.stdin:
        print(json.dumps(await run_round(idle, float(line))), flush=True)
    while not idle.empty():
        await idle.get_nowait().close()


uvloop.run(main())
