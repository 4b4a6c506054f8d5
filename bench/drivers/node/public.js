// The calls for bench/workloads/public.lua.
import { sql, template } from './pool.js'
import { check, read, wrote } from './tally.js'
import zipf from './zipf.js'

const random = count => 1 + Math.floor(Math.random() * count)
const any = list => list[random(list.length) - 1]

function tpcb(work, body) {
  return async () => {
    const aid = random(100000 * work.scale)
    const [tid, bid, delta] = [random(10 * work.scale), random(work.scale), random(10001) - 5001]
    const [account, rows, teller, branch, history] = await sql.begin(tx => body(tx, aid, tid, bid, delta))
    check(rows.length === 1 && Number.isInteger(rows[0].abalance))
    wrote(account.count + teller.count + branch.count + history.count, 4)
    read(rows, work.statements[1], aid)
  }
}

const sysbenchId = row => Number(row.c.slice(108))

function sysbenchReads(work) {
  const points = work.point.map(template)
  const [ranges, sums, ordered, distinct] = [work.range, work.sum, work.ordered, work.distinct]
    .map(texts => texts.map(text => ({ text, statement: template(text) })))

  async function range(sql, choices, count) {
    const { text, statement } = any(choices)
    const first = random(work.table_size - work.range_size + 1)
    const last = first + work.range_size - 1
    const rows = await statement(sql, first, last)
    check(rows.length === count)
    if (count > 1) {
      const id = sysbenchId(rows[0])
      check(id >= first && id <= last)
      read(rows, text, first, last)
    }
    return rows
  }

  return async sql => {
    const point = any(points)
    for (let i = 0; i < work.point_selects; i++) {
      const id = random(work.table_size)
      check(sysbenchId((await point(sql, id))[0]) === id)
    }
    await range(sql, ranges, work.range_size)
    check((await range(sql, sums, 1))[0].sum >= work.range_size)
    await range(sql, ordered, work.range_size)
    await range(sql, distinct, work.range_size)
  }
}

function worlds(work, fetch) {
  return async () => {
    const ids = []
    for (let i = 0; i < work.queries; i++) ids.push(random(work.table_size))
    const results = await fetch(ids)
    check(ids.every((id, i) => results[i][0].id === id))
    read(results[0], work.sql, ids[0])
  }
}

export default {
  tpcb(work) {
    const [account, balance, teller, branch, history] = work.statements.map(template)
    return tpcb(work, async (tx, aid, tid, bid, delta) => [
      await account(tx, delta, aid),
      await balance(tx, aid),
      await teller(tx, delta, tid),
      await branch(tx, delta, bid),
      await history(tx, tid, bid, aid, delta)
    ])
  },
  // A batch in the transaction is a tenth faster than the array that its body could return.
  tpcb_together(work) {
    const [account, balance, teller, branch, history] = work.statements.map(template)
    return tpcb(work, (tx, aid, tid, bid, delta) => tx.batch([
      account(tx, delta, aid),
      balance(tx, aid),
      teller(tx, delta, tid),
      branch(tx, delta, bid),
      history(tx, tid, bid, aid, delta)
    ]))
  },
  sysbench(work) {
    const reads = sysbenchReads(work)
    return () => reads(sql)
  },
  sysbench_transaction(work) {
    const reads = sysbenchReads(work)
    const updates = work.update.map(template)
    const body = async tx => {
      await reads(tx)
      return (await any(updates)(tx, random(work.table_size))).count
    }
    return async () => wrote(await sql.begin(body), 1)
  },
  queries(work) {
    const statement = template(work.sql)
    return worlds(work, async ids => {
      const results = []
      for (const id of ids) results.push(await statement(sql, id))
      return results
    })
  },
  queries_at_once(work) {
    const statement = template(work.sql)
    return worlds(work, ids => Promise.all(ids.map(id => statement(sql, id))))
  },
  ycsb(work) {
    const draw = zipf(work.ranks)
    const statement = template(work.read)
    const updates = work.updates.map(template)
    const noise = String.fromCharCode(...Array.from({ length: 1000 + work.field_length }, () => 96 + random(26)))
    return async () => {
      const key = 'user' + (draw() % work.records + 1) * 2654435761 % 4294967296
      if (Math.random() < work.read_share) {
        const rows = await statement(sql, key)
        check(rows.length === 1 && rows[0].ycsb_key === key)
        read(rows, work.read, key)
      } else {
        const start = random(1000)
        wrote((await any(updates)(sql, noise.slice(start, start + work.field_length), key)).count, 1)
      }
    }
  }
}
