// About 50 ms of CPU. A hook's clock stands still, so it has to count.
const ROUNDS = 850_000;

/** @type {import("./wasmcontroller.js").Hook} */
export function sync() {
  let sum = 0;
  for (let round = 0; round < ROUNDS; round++) sum = (sum + round) % 7;
  return { status: { url: String(sum) } };
}
