// The calls for bench/workloads/tenants.lua.
import { sql, template } from './pool.js'
import { check, read, wrote } from './tally.js'

const setConfig = template("SELECT set_config('role', $1, true), set_config('app.tenant', $2, true)")

function asTenant(work) {
  const statement = template(work.sql)
  const both = (sql, key) => sql.batch([setConfig(sql, work.role, String(key % work.tenants + 1)), statement(sql, key)])
  return work.via === 'batch' ? key => both(sql, key) : key => sql.begin(tx => both(tx, key))
}

export default {
  tenant_read(work) {
    const run = asTenant(work)
    return async key => {
      const [, rows] = await run(key)
      check(rows.length === 1 && rows[0].id === key)
      read(rows, work.sql, key)
    }
  },
  tenant_write(work) {
    const run = asTenant(work)
    return async key => wrote((await run(key))[1].count, 1)
  }
}
