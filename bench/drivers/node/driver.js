// postgres.js. The protocol is described in bench/process.lua.
import { readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import callKinds from './calls.js'
import { openPool, sql } from './pool.js'
import publicKinds from './public.js'
import serviceKinds from './service.js'
import * as tally from './tally.js'
import tenantKinds from './tenants.js'

const job = JSON.parse(readFileSync(process.argv[2]))
const kinds = { ...callKinds, ...publicKinds, ...serviceKinds, ...tenantKinds }
openPool(job)

let lastRows

async function prepare(work) {
  const call = await kinds[work.kind](work)
  const keys = work.keys ?? 1
  return () => call(work.key ?? 1 + Math.floor(Math.random() * keys))
}

const calls = await Promise.all((job.mix ?? [job]).map(prepare))
const stalls = await Promise.all((job.beside ?? []).map(prepare))
const deck = job.mix?.flatMap((work, i) => Array(work.share).fill(calls[i]))

async function repeatCalls(end, waits) {
  const call = deck ? () => deck[Math.floor(Math.random() * deck.length)]() : calls[0]
  let count = 0
  await Promise.all(Array.from({ length: job.callers }, async () => {
    for (let now = performance.now(); now < end; count++) {
      const start = now
      const rows = await call()
      now = performance.now()
      if (now >= end && ['query', 'one_off'].includes(job.kind)) lastRows = rows
      waits?.push(now - start)
    }
  }))
  return count
}

async function arriveAtRandom(end, waits) {
  const pending = []
  const arrive = async due => {
    await deck[Math.floor(Math.random() * deck.length)]()
    waits.push(performance.now() - due)
  }
  for (let due = performance.now(); due < end; due -= Math.log(1 - Math.random()) * 1000 / job.rate) {
    while (performance.now() < due) await sleep(1)
    pending.push(arrive(due))
  }
  await Promise.all(pending)
  return pending.length
}

// V8 takes about 10,000 calls to reach its full speed.
const isCold = (count, ms) => ms < 1000 || (count * (job.queries ?? job.rows ?? 1) < 20000 && ms < 4000)

async function round(seconds, warming) {
  if (job.cold) {
    await sql.end()
    openPool(job)
  }
  tally.start()
  const waits = job.timed ? [] : undefined
  const stalled = warming ? [] : stalls.map(call => sleep(100).then(call))
  const cpuBefore = process.cpuUsage()
  const start = performance.now()
  let count = 0
  do count += await (job.rate ? arriveAtRandom : repeatCalls)(performance.now() + seconds * 1000, waits)
  while (warming && isCold(count, performance.now() - start))
  const elapsed = (performance.now() - start) / 1000
  const { user, system } = process.cpuUsage(cpuBefore)
  await Promise.all(stalled)
  const weight = lastRows && tally.weigh([...lastRows])
  const cpu = (user + system) / 1e6
  const checks = { written: tally.written, key: lastRows?.[0].id, weight, sample: tally.sample() }
  return { calls: count, seconds: elapsed, cpu, waits, ...checks }
}

let warming = true
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await round(Number(line), warming)))
  warming = false
}
await sql.end()
