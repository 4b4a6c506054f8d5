// What the calls did in a round, for the runner to check against the server.
export let written

let lastResult, lastSql, lastFirst, lastSecond

export function start() {
  written = 0
  lastResult = undefined
}

export function check(ok) {
  if (!ok) throw new Error('wrong result')
}

export function wrote(count, expected) {
  check(count === expected)
  written += count
}

// Keeps a read, and up to two parameters, as the round's last.
export function read(result, sql, first, second) {
  lastResult = result
  lastSql = sql
  lastFirst = first
  lastSecond = second
}

export function weigh(value) {
  if (typeof value === 'string' || Buffer.isBuffer(value)) return Buffer.byteLength(value)
  if (typeof value === 'object') return Object.values(value).reduce((sum, item) => sum + weigh(item), 0)
  return Number(value)
}

export const sample = () => lastResult && { sql: lastSql, params: [lastFirst, lastSecond], weight: weigh(lastResult) }
