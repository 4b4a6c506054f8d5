// The calls for bench/workloads/service.lua.
import { sql, template } from './pool.js'
import { check, read, wrote } from './tally.js'
import zipf from './zipf.js'

// What a template literal hands to its tag. V8 would leave thousands of `template` functions uncompiled.
function templateStrings(text) {
  const parts = text.split('$1')
  return Object.freeze(Object.assign(parts, { raw: Object.freeze([...parts]) }))
}

export default {
  same_read(work) {
    const statement = template(work.sql)
    return async () => {
      const rows = await statement(sql)
      check(rows.length === work.rows && rows[0].id === work.first_id)
      read(rows, work.sql)
    }
  },
  statements(work) {
    const statements = work.statements.map(each => ({ ...each, strings: templateStrings(each.sql) }))
    const draw = zipf(statements.length)
    return async key => {
      const statement = statements[draw() - 1]
      const rows = await sql(statement.strings, key)
      if (statement.writes) return wrote(rows.count, 1)
      check(rows.length === 1 && rows[0].id === key)
      read(rows, statement.sql, key)
    }
  }
}
