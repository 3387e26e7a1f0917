// kafa eval "exec:node examples/agents/my_agent.js" --vs random
// Gives away high cards and plays low ones. `legal` is sorted, lowest first.
const lines = require("node:readline").createInterface({ input: process.stdin });

lines.on("line", (line) => {
  const { phase, legal, trick } = JSON.parse(line);
  const isDiscarding = trick.length > 0 && legal[0][1] !== trick[0][1][1];
  console.log(phase === "pass" || isDiscarding ? legal.at(-1) : legal[0]);
});
