// node upsert.js ROWS CALLS TABLE: prints the milliseconds of each multi-row insert, for bench/upsert.lua.
import postgres from 'postgres'

const WARM_UP_ROWS = 75000
const STATEMENT_ROWS = 5000 // a statement takes at most 65535 parameters
const [count, calls] = process.argv.slice(2, 4).map(Number)
const sql = postgres(process.env.PGEV_URL, { max: 1 })

const tables = {
  saves: {
    row: id => ({
      id, player: id % 977, kind: 'kind-' + id % 7, amount: id * 1009, ratio: id % 64 / 4, seen: id % 2 === 0,
      note: 'note on ' + id
    }),
    prepare: () => sql`VACUUM saves`,
    insert: (sql, rows) => sql`INSERT INTO saves ${sql(rows)} ON CONFLICT (id) DO UPDATE SET
      player = excluded.player, kind = excluded.kind, amount = excluded.amount, ratio = excluded.ratio,
      seen = excluded.seen, note = excluded.note`
  },
  tagged: {
    row: id => ({ id, note: 'note on ' + id, tags: ['tag-' + id % 7, 'new'] }),
    prepare: () => sql`TRUNCATE tagged`,
    insert: (sql, rows) => sql`INSERT INTO tagged ${sql(rows)}`
  }
}
const table = tables[process.argv[4]]
const rows = Array.from({ length: count }, (_, i) => table.row(i + 1))

async function insertAll (sql, rows) {
  let inserted = 0
  for (let first = 0; first < rows.length; first += STATEMENT_ROWS) {
    inserted += (await table.insert(sql, rows.slice(first, first + STATEMENT_ROWS))).count
  }
  return inserted
}

async function time (rows) {
  await table.prepare()
  const began = performance.now()
  const inserted = await (rows.length > STATEMENT_ROWS ? sql.begin(tx => insertAll(tx, rows)) : insertAll(sql, rows))
  if (inserted !== rows.length) throw new Error('wrong result')
  return performance.now() - began
}

for (let warmed = 0; warmed < WARM_UP_ROWS; warmed += STATEMENT_ROWS) await time(rows.slice(0, STATEMENT_ROWS))
for (let call = 0; call < calls; call++) console.log(await time(rows))
await sql.end()
