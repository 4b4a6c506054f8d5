// A reader for bench/changes.lua.
import postgres from 'postgres'

let left = Number(process.argv[3])
const delays = []
const began = performance.now(), cpu = process.cpuUsage()

const sql = postgres({ publications: 'bench', slot: process.argv[2] })
await sql.subscribe('*', row => {
  if (row.sent !== null)
    delays.push(performance.timeOrigin + performance.now() - row.sent)
  if (--left === 0) {
    const { user, system } = process.cpuUsage(cpu)
    console.log([(performance.now() - began) / 1e3, (user + system) / 1e6, ...delays].join(' '))
  }
})
console.log('ready')
setTimeout(() => process.exit(1), 60000)
