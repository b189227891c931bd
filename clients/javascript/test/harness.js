// Real brokers that a test can kill, pause and restart, and a relay that can lose their answers.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { Client } from "../triplewire.js";

export const root = fileURLToPath(new URL("../../..", import.meta.url));
const binary = resolve(process.env.TRIPLEWIRE_BIN ?? join(root, "target/debug/triplewire"));

export const range = (count) => Array.from({ length: count }, (_, n) => n);

export async function run(command, args, cwd) {
  try {
    return (await promisify(execFile)(command, args, { cwd, timeout: 120_000 })).stdout.trim();
  } catch (error) {
    throw new Error(`${error.message}${error.stdout}`);
  }
}

export async function until(condition) {
  for (const deadline = Date.now() + 60_000; !(await condition()); await sleep(10)) {
    assert.ok(Date.now() < deadline, `it never came true: ${condition}`);
  }
}

/** A promise that the test resolves by calling its `open`. */
export function gate() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

export class Broker {
  #process;
  #clients = [];
  port = 0;
  env = {};
  flags = [];

  /** It is not started yet, and is cleared away after the test. */
  static async prepare(t) {
    const broker = new Broker();
    broker.folder = await mkdtemp(join(tmpdir(), "triplewire-js-"));
    broker.data = join(broker.folder, "data");
    t.after(async () => {
      await Promise.all(broker.#clients.map((client) => client.close(0)));
      await broker.kill();
      await rm(broker.folder, { recursive: true });
    });
    return broker;
  }

  static async start(t, env = {}) {
    const broker = Object.assign(await Broker.prepare(t), { env });
    await broker.start();
    return broker;
  }

  async start() {
    const args = ["serve", "--no-builtin", "--listen", `127.0.0.1:${this.port}`, "--data", this.data];
    this.#process = spawn(binary, [...args, ...this.flags], { env: { ...process.env, ...this.env } });
    let log = "";
    this.#process.stderr.on("data", (text) => (log += text));
    await once(this.#process, "spawn");
    for await (const line of createInterface(this.#process.stdout)) {
      this.url = line.replace("listening on ", "");
      this.port = Number(new URL(this.url).port);
      return;
    }
    assert.fail(`the broker did not start: ${log}`);
  }

  async kill(signal = "SIGKILL") {
    if (this.#process?.kill(signal)) await once(this.#process, "exit");
    this.#process = undefined;
  }

  signal(name) {
    this.#process.kill(name);
  }

  command(...args) {
    return run(binary, [...args, "--data", this.data]);
  }

  /** What it reports is in its `errors`. */
  client(options = {}, url = this.url) {
    const errors = [];
    const client = new Client(url, { onError: (error) => errors.push(error), ...options });
    this.#clients.push(client);
    return Object.assign(client, { errors, reported: (code) => errors.filter((error) => error.code === code) });
  }

  async http(method, path, body, token) {
    const headers = { connection: "close", ...(token && { authorization: `Bearer ${token}` }) };
    const response = await fetch(`${this.url}/v1/${path}`, { method, headers, body: JSON.stringify(body) });
    const text = await response.text();
    assert.ok(response.ok, text);
    return text && JSON.parse(text);
  }

  /** The `n` of each event that a subscription has not acknowledged, read without the client. */
  async journal(id, token) {
    const { events } = await this.http("GET", `subscriptions/${id}/events?limit=10000`, undefined, token);
    return events.map((event) => JSON.parse(event.body).n);
  }
}

/** Passes connections on to the broker. While `isDeaf`, what the broker sends is lost. */
export async function startRelay(t, broker) {
  const sockets = new Set();
  const relay = { isDeaf: false, bytesDown: 0, sent: "" };
  const server = createServer((near) => {
    const far = connect(broker.port, "127.0.0.1");
    for (const [one, other] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(one.setNoDelay());
      one.on("error", () => {}).on("close", () => other.destroy());
    }
    near.on("data", (data) => (relay.sent += data.toString("latin1"))).pipe(far);
    far.on("data", (data) => {
      relay.bytesDown += data.length;
      if (!relay.isDeaf) near.write(data);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return Object.assign(relay, { url: `http://127.0.0.1:${server.address().port}` });
}
