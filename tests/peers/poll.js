import { setTimeout as sleep } from "node:timers/promises";

/** Asks every 10 ms until the answer is yes. Gives false once `performance.now()` is past the deadline. */
export async function poll(deadline, ask) {
  while (performance.now() < deadline) {
    if (await ask()) return true;
    await sleep(10);
  }
  return false;
}
