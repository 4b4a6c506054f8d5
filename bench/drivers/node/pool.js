import postgres from 'postgres'

export let sql

export function openPool(job) {
  sql = postgres(job.url, {
    max: job.pool_size,
    max_pipeline: Math.max(256, job.callers * (job.queries ?? 1)), // enough to keep every statement in flight
    types: { int8: { to: 20, from: [20], parse: Number, serialize: String } }
  })
}

// A real template literal: that is what postgres.js prepares and caches.
export const template = text =>
  new Function('sql', '$1', '$2', '$3', '$4', 'return sql`' + text.replace(/\$\d/g, '${$&}') + '`')
