// A pipe handler: pipe: [node, handler.mjs]

import { writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

async function handle(body) {
  if (body.name === undefined) {
    return { status: "fail", error: "the body has no name" };
  }
  console.log(`Hello, ${body.name}`); // goes to the worker's log
  return { status: "done" };
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, body } = JSON.parse(line);
  const answer = await handle(body).catch((error) => ({ status: "retry", error: String(error) }));
  writeFileSync(3, JSON.stringify({ id, ...answer }) + "\n");
}
