// node upsert.js ROWS CALLS: prints the milliseconds of each multi-row upsert, for bench/upsert.lua.
import postgres from 'postgres'

const WARM_UP_CALLS = 15
const [count, calls] = process.argv.slice(2).map(Number)
const sql = postgres(process.env.PGEV_URL, { max: 1 })
const rows = Array.from({ length: count }, (_, i) => i + 1).map(id => ({
  id, player: id % 977, kind: 'kind-' + id % 7, amount: id * 1009, ratio: id % 64 / 4, seen: id % 2 === 0,
  note: 'note on ' + id
}))

for (let call = -WARM_UP_CALLS; call < calls; call++) {
  await sql`VACUUM saves`
  const began = performance.now()
  const result = await sql`INSERT INTO saves ${sql(rows)} ON CONFLICT (id) DO UPDATE SET
    player = excluded.player, kind = excluded.kind, amount = excluded.amount, ratio = excluded.ratio,
    seen = excluded.seen, note = excluded.note`
  if (result.count !== count) throw new Error('wrong result')
  if (call >= 0) console.log(performance.now() - began)
}
await sql.end()
