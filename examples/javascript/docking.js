// A simulator in JavaScript: a boat must come to rest at a dock. It needs only gRPC's own library.
//
//   npm install
//   node docking.js [HOST:PORT] [EPISODES]
//
// It trains a run that was started with `pronk train remote`, or is played by `pronk serve`.

import { fileURLToPath } from "node:url";
import { setTimeout as sleep } from "node:timers/promises";
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";

const MOST_STEPS = 100;

class Boat {
  constructor() {
    this.position = Math.random() * 2 - 1;
    this.speed = 0;
    this.steps = 0;
  }

  get observation() {
    return { observation: { numbers: [this.position, this.speed] } };
  }

  // The action is 0 for astern, 1 for drift and 2 for ahead. It returns a `Step` message.
  step(action) {
    this.speed += 0.01 * (action - 1);
    this.position += this.speed;
    this.steps += 1;
    if (Math.abs(this.position) < 0.05 && Math.abs(this.speed) < 0.015) {
      return { kind: "STEP_KIND_TERMINATED", reward: 10, info: { is_success: 1 } };
    }
    const kind = this.steps < MOST_STEPS ? "STEP_KIND_NEXT" : "STEP_KIND_TRUNCATED";
    return { kind, reward: -0.1 * Math.abs(this.position), observation: this.observation };
  }
}

const hello = {
  spaces: { observation: { box: { shape: [2] } }, action: { discrete: { count: 3 } } },
  maxEpisodeSteps: MOST_STEPS,
  goal: 8.5,
};

// Plays on one stream, and adds each episode's return to `returns`.
async function play(stream, returns, episodes) {
  const responses = stream[Symbol.asyncIterator]();
  const send = async (request) => {
    stream.write(request);
    return (await responses.next()).value; // There is none once the run has finished.
  };

  let response = await send({ hello });
  while (response && returns.length < episodes) {
    const boat = new Boat();
    let total = 0;
    response = await send({ steps: [{ kind: "STEP_KIND_FIRST", observation: boat.observation }] });
    while (response?.actions.length) {
      const step = boat.step(response.actions[0].parts.action.numbers[0]);
      total += step.reward;
      response = await send({ steps: [step] });
    }
    if (response) returns.push(total);
  }
  stream.end();
}

const [address = "127.0.0.1:50060", episodes = Infinity] = process.argv.slice(2);
const includeDirs = [fileURLToPath(new URL("../../protos", import.meta.url))];
const protos = loader.loadSync("pronk/v1/policy_service.proto", { includeDirs, arrays: true });
const { PolicyService } = grpc.loadPackageDefinition(protos).pronk.v1;
const metadata = new grpc.Metadata();
if (process.env.PRONK_CLIENT_TOKEN) {
  metadata.set("authorization", `Bearer ${process.env.PRONK_CLIENT_TOKEN}`);
}

const { UNAVAILABLE, CANCELLED, INTERNAL } = grpc.status;
const returns = [];
for (;;) {
  const options = { "grpc.enable_http_proxy": 0 };
  const client = new PolicyService(address, grpc.credentials.createInsecure(), options);
  try {
    await play(client.play(metadata), returns, Number(episodes));
    break;
  } catch (error) {
    if (![UNAVAILABLE, CANCELLED, INTERNAL].includes(error.code)) throw error;
    await sleep(200);
  } finally {
    client.close();
  }
}
const mean = returns.reduce((sum, value) => sum + value, 0) / returns.length;
console.log(`Mean return of ${returns.length} episodes: ${mean.toFixed(2)}`);
