// postgres.js. The protocol is described in bench/process.lua.
import { readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import postgres from 'postgres'

const job = JSON.parse(readFileSync(process.argv[2]))
const sql = postgres(job.url, {
  max: job.pool_size,
  max_pipeline: 256, // enough to keep every caller's statement in flight
  types: { int8: { to: 20, from: [20], parse: Number, serialize: String } }
})

let written, lastRows

function check(ok) {
  if (!ok) throw new Error('wrong result')
}

function wrote(count, work) {
  check(count === work.rows)
  written += count
}

// A real template literal: that is what postgres.js prepares and caches.
const template = text => new Function('sql', '$1', '$2', 'return sql`' + text.replace(/\$\d/g, '${$&}') + '`')

const kinds = {
  query(work) {
    const statement = template(work.sql)
    return async key => {
      const rows = await (work.by_name ? statement(sql, 'player-' + key, 0) : statement(sql, key))
      check(rows.length === work.rows && rows[0].id === key)
      return rows
    }
  },
  execute(work) {
    const statement = template(work.sql)
    return async key => wrote((await statement(sql, key, work.input)).count, work)
  },
  transaction(work) {
    const [first, second] = work.statements.map(template)
    return async key =>
      wrote(await sql.begin(async tx => (await first(tx, key)).count + (await second(tx, key)).count), work)
  },
  batch(work) {
    const [first, second] = work.statements.map(template)
    return async key => {
      const results = await sql.batch([first(sql, key), second(sql, key)])
      wrote(results[0].count + results[1].count, work)
    }
  },
  async notify(work) {
    const statement = template(work.sql)
    let seen, finish
    await sql.listen('postgresjs', payload => {
      check(Number(payload) === ++seen)
      if (seen === work.rows) finish()
    })
    return () => {
      seen = 0
      return Promise.all([new Promise(resolve => (finish = resolve)), statement(sql, 'postgresjs')])
    }
  }
}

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
      if (now >= end && job.kind === 'query') lastRows = rows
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

function weigh(value) {
  if (typeof value === 'string' || Buffer.isBuffer(value)) return value.length
  if (typeof value === 'object') return Object.values(value).reduce((sum, item) => sum + weigh(item), 0)
  return Number(value)
}

// V8 takes about 10,000 calls to reach its full speed.
const isCold = (count, ms) => ms < 1000 || (count * (job.rows ?? 1) < 20000 && ms < 4000)

async function round(seconds, warming) {
  written = 0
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
  const weight = lastRows && weigh([...lastRows])
  const cpu = (user + system) / 1e6
  return { calls: count, seconds: elapsed, cpu, written, key: lastRows?.[0].id, weight, waits }
}

let warming = true
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await round(Number(line), warming)))
  warming = false
}
await sql.end()
