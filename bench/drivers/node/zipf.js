// The same as ../lua/zipf.lua.
const SKEW = 0.99
const EXACT_TERMS = 1000

function zeta(count) {
  const exact = Math.min(count, EXACT_TERMS)
  let sum = 0
  for (let rank = 1; rank <= exact; rank++) sum += rank ** -SKEW
  return sum + ((count + 0.5) ** (1 - SKEW) - (exact + 0.5) ** (1 - SKEW)) / (1 - SKEW)
}

export default function zipf(count) {
  const total = zeta(count)
  const firstTwo = zeta(2)
  const spread = (1 - (2 / count) ** (1 - SKEW)) / (1 - firstTwo / total)
  return () => {
    const chance = Math.random()
    if (chance * total < firstTwo) return chance * total < 1 ? 1 : 2
    return 1 + Math.floor(count * (1 - spread * (1 - chance)) ** (1 / (1 - SKEW)))
  }
}
