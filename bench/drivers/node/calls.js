// For each kind of work, a function that makes one call and checks its result.
import { sql, template } from './pool.js'
import { check, wrote } from './tally.js'

export default {
  query(work) {
    const statement = template(work.sql)
    return async key => {
      const rows = await (work.by_name ? statement(sql, 'player-' + key, 0) : statement(sql, key))
      check(rows.length === work.rows && rows[0].id === key)
      return rows
    }
  },
  // The simple protocol, which `unsafe` uses when there are no parameters, is its fastest way.
  one_off(work) {
    const [start, middle, end] = work.format.split('%d')
    let serial = 0
    return async key => {
      const rows = await sql.unsafe(start + key + middle + ++serial + end)
      check(rows.length === 1 && rows[0].id === key)
      return rows
    }
  },
  execute(work) {
    const statement = template(work.sql)
    return async key => wrote((await statement(sql, key, work.input)).count, work.rows)
  },
  transaction(work) {
    const [first, second] = work.statements.map(template)
    return async key =>
      wrote(await sql.begin(async tx => (await first(tx, key)).count + (await second(tx, key)).count), work.rows)
  },
  batch(work) {
    const [first, second] = work.statements.map(template)
    return async key => {
      const results = await sql.batch([first(sql, key), second(sql, key)])
      wrote(results[0].count + results[1].count, work.rows)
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
