// A client of the Triplewire broker, for browsers and Node. It is one file so that the broker can serve it.
//
// In order: the public types, `TriplewireError` and `Client`; then what is behind them:
//   Session   outlives each connection, and makes the next
//   Link      one WebSocket
//   Job, Lane the queue: a message, and the order in which those of one kind are sent
//   Reader    one subscription

/**
 * @typedef {object} ClientOptions
 * @property {string} [token] A token to sign in with.
 * @property {string} [user] A user to sign in as, with `password`.
 * @property {string} [password]
 * @property {number} [heartbeat] Seconds of silence before the broker is probed, and again before it is given up: 15.
 * @property {number} [queueBytes] Room for the messages that the broker has not answered yet: 16 MiB.
 * @property {number} [bufferBytes] Room for the events that wait for one subscription's handler: 16 MiB.
 * @property {(error: TriplewireError) => void} [onError] Gets gaps, and the errors that no call can: `console.error`.
 */

/**
 * @typedef {object} PublishOptions
 * @property {string} [contentType]
 * @property {Record<string, string>} [headers]
 * @property {string} [id] The publisher's key within the topic.
 * @property {number | string} [expires] Seconds from when the broker takes it, or an RFC 3339 time.
 * @property {number | string} [delay] Likewise.
 * @property {string} [mapping]
 * @property {string} [idempotencyKey] Generated if absent. Give one to make a repeat by another process safe.
 */

/** @typedef {Omit<PublishOptions, "delay"> & {timeout?: number}} RequestOptions `timeout` is in seconds: 30. */

/**
 * @typedef {object} ReplyOptions
 * @property {string} [contentType]
 * @property {Record<string, string>} [headers]
 * @property {string} [error] Fails the request with this cause, in place of a body.
 */

/**
 * @typedef {object} Receipt
 * @property {string} id
 * @property {string} uid
 * @property {boolean} duplicate
 * @property {string | null} [mapping]
 * @property {number} [matched]
 * @property {string} [topic] Where a filter rerouted the event to.
 */

/** @typedef {{events: Receipt[], warnings: string[]}} Published A receipt for each event in the document. */

/**
 * @typedef {object} Reply
 * @property {string} uid The request's.
 * @property {string} contentType
 * @property {Record<string, string>} headers
 * @property {string | Uint8Array} body Bytes only where it is not UTF-8.
 * @property {() => any} json Parses the body.
 */

/**
 * @typedef {object} Event
 * @property {string} uid
 * @property {string} id
 * @property {string} topic
 * @property {string} time
 * @property {string} contentType
 * @property {Record<string, string>} headers
 * @property {string | Uint8Array} body Bytes only where it is not UTF-8.
 * @property {() => any} json Parses the body.
 * @property {Record<string, any>[]} [bindings] The rows of a `SELECT`, as in SPARQL JSON results.
 * @property {string} [cause] The uid of the event that this one was made of.
 * @property {number} [hops]
 * @property {{broker: string, organisation?: string | null}} [signer] The broker that signed it, if it came through a mesh.
 * @property {string} [replyBy] For a request, the time at which it times out.
 * @property {string} [error] Why the rows or graph of this match could not be worked out.
 */

/**
 * @typedef {object} Subscription
 * @property {string | undefined} id A live stream has none.
 * @property {string[]} warnings
 * @property {() => Promise<void>} unsubscribe Stops calling the handler. The broker keeps a subscription with an id.
 */

const MIB = 1 << 20;
const MESSAGE_BYTES = 24 * MIB;
/** How many messages of one kind the broker lets wait for their answers. */
const WINDOW = 256;
const REMEMBERED_UIDS = 10_000;
const LONGEST_TIMEOUT = 86_400;
const PROBLEM_CODES = /** @type {const} */ ({
  "urn:triplewire:problem:timeout": "timeout",
  "urn:triplewire:problem:no-handler": "no_handler",
  "urn:triplewire:problem:handler-failed": "handler_failed",
});

/** Every error of this client but a wrong argument, which is a `TypeError`. */
export class TriplewireError extends Error {
  /**
   * @param {"refused" | "timeout" | "no_handler" | "handler_failed" | "queue_full" | "closed" | "disconnected"
   *   | "gap" | "undecided" | "ended"} code
   * @param {string} message
   * @param {{problem?: Record<string, any>, subscription?: Subscription, cause?: unknown}} [details]
   */
  constructor(code, message, details = {}) {
    super(message, "cause" in details ? { cause: details.cause } : {});
    this.name = "TriplewireError";
    this.code = code;
    /** What the broker said: an RFC 9457 problem, a gap, or a failure. */
    this.problem = details.problem;
    /** The subscription that it is about. */
    this.subscription = details.subscription;
  }
}

/** One connection to a broker, which is made at once, and made again whenever it is lost. */
export class Client {
  #session;

  /**
   * @param {string | URL} url The broker's, such as `http://localhost:7420`.
   * @param {ClientOptions} [options]
   */
  constructor(url, options = {}) {
    this.#session = new Session(url, options);
  }

  /**
   * Resolves once the broker has synced the document. Publishes are stored once each, in the order of the calls.
   * @param {string} topic
   * @param {unknown} body Text, bytes, or any other value as JSON.
   * @param {PublishOptions} [options]
   * @returns {Promise<Published>}
   */
  async publish(topic, body, options = {}) {
    checkKeys(options, "contentType headers id expires delay mapping idempotencyKey");
    const { events, warnings } = await this.#session.publishes.add(publication(topic, body, options));
    return { events, warnings };
  }

  /**
   * Publishes to a request topic, and resolves to the reply. Time spent without a connection counts.
   * @param {string} topic
   * @param {unknown} body
   * @param {RequestOptions} [options]
   * @returns {Promise<Reply>}
   */
  async request(topic, body, options = {}) {
    checkKeys(options, "contentType headers id expires mapping idempotencyKey timeout");
    const timeout = positive("timeout", options.timeout ?? 30, LONGEST_TIMEOUT);
    const message = { ...publication(topic, body, options), response: "result" };
    const answer = await this.#session.requests.add(message, timeout);
    return { uid: answer.uid, ...content(answer) };
  }

  /**
   * Answers a request that a handler was given. Resolves to false if it had timed out or been answered.
   * @param {Event} request
   * @param {unknown} [body]
   * @param {ReplyOptions} [options]
   * @returns {Promise<boolean>}
   */
  async reply(request, body, options = {}) {
    checkKeys(options, "contentType headers error");
    const { contentType, error } = options;
    const headers = forJson("`headers`", options.headers);
    const fields = body === undefined ? { content_type: contentType } : bodyFields(body, contentType);
    try {
      await this.#session.replies.add({ type: "reply", uid: request.uid, ...fields, headers, error });
      return true;
    } catch (caught) {
      if (caught instanceof TriplewireError && caught.problem?.status === 409) return false;
      throw caught;
    }
  }

  /**
   * Calls `handler` with each event, one at a time, and awaits it. Resolves once the broker is matching.
   * @param {string | Record<string, unknown>} subscription The id of one that exists; an object with an `id`,
   *   which is created or replaced; or an object with none, for a live stream.
   * @param {(event: Event) => unknown} handler
   * @returns {Promise<Subscription>}
   */
  async subscribe(subscription, handler) {
    if (typeof handler !== "function") throw new TypeError("the handler must be a function");
    if (!forJson("a subscription", subscription)) throw new TypeError("a subscription must be an id or an object");
    if (typeof subscription === "string" && subscription.startsWith("/")) {
      throw new TypeError(
        `a string is a subscription's id; for a topic, pass {topic: ${JSON.stringify(subscription)}}`,
      );
    }
    this.#session.checkOpen();
    return new Reader(this.#session, subscription, handler).opened.promise;
  }

  /**
   * Unsubscribes, and waits for running handlers and for the broker's answers. What is left then is rejected.
   * In a handler it waits only for the answers. A handler that has awaited something else must not wait for it.
   * @param {number} [timeout] The seconds to wait: 10.
   * @returns {Promise<void>}
   */
  async close(timeout = 10) {
    await this.#session.close(timeout === 0 ? 0 : positive("timeout", timeout, LONGEST_TIMEOUT));
  }
}

/** What outlives a connection: the queues, the readers, and the loop that connects. */
class Session {
  /** @type {Link | undefined} */
  link;
  /** @type {Set<Reader>} */
  readers = new Set();
  /** @type {Set<Job>} */
  jobs = new Set();
  queuedBytes = 0;
  publishes = new Lane(this, true);
  // These have lanes of their own, so that a reply never waits behind what waits for it.
  requests = new Lane(this, false);
  replies = new Lane(this, false);
  /** Set until a handler returns or first awaits. Later, nothing tells its calls from any others. */
  isInHandler = false;
  #lanes = [this.replies, this.publishes, this.requests];
  #stop = new AbortController();
  #drained = new Deferred();
  #isClosing = false;

  /**
   * @param {string | URL} url
   * @param {ClientOptions} options
   */
  constructor(url, options) {
    checkKeys(options, "token user password heartbeat queueBytes bufferBytes onError");
    this.base = baseOf(url);
    this.headers = authorization(options);
    this.heartbeat = positive("heartbeat", options.heartbeat ?? 15, LONGEST_TIMEOUT);
    this.queueBytes = positive("queueBytes", options.queueBytes ?? 16 * MIB);
    this.bufferBytes = positive("bufferBytes", options.bufferBytes ?? 16 * MIB);
    this.onError = options.onError ?? console.error;
    void this.#run();
  }

  async #run() {
    const { signal } = this.#stop;
    let reported;
    for (let failures = 0; !signal.aborted; failures++) {
      let cause;
      try {
        const link = await this.#connect();
        const since = performance.now();
        reported = undefined;
        cause = await this.#use(link);
        if (performance.now() - since > 1000) failures = 0;
      } catch (error) {
        if (error instanceof TriplewireError && !signal.aborted) {
          this.#end(error);
          return this.report(error);
        }
        cause = error;
      }
      const message = `no connection to ${this.base}: ${describe(cause)}`;
      if (message !== reported && !signal.aborted) this.report(new TriplewireError("disconnected", message, { cause }));
      reported = message;
      await sleep(backOff(failures), signal);
    }
  }

  /** Throws a `TriplewireError` where another try would not help. */
  async #connect() {
    const openSocket = await socketOpener();
    this.#stop.signal.throwIfAborted();
    const attempt = new AbortController();
    const giveUp = () => attempt.abort(new Error("the broker is silent"));
    const timer = setTimeout(giveUp, 2000 * this.heartbeat);
    this.#stop.signal.addEventListener("abort", giveUp);
    try {
      // A WebSocket can neither send credentials in a header nor say why it was refused.
      const me = await this.#fetch("GET", "v1/me", attempt.signal);
      const url = new URL("v1/ws", this.base.replace("http", "ws"));
      if (this.headers.has("authorization")) {
        url.searchParams.set("access_token", (await this.#fetch("POST", "v1/tickets", attempt.signal)).ticket);
      }
      attempt.signal.throwIfAborted();
      const link = new Link(openSocket(url), this.heartbeat, Boolean(me.quotas?.event_rate));
      attempt.signal.addEventListener("abort", () => link.drop(attempt.signal.reason));
      await link.opened.promise;
      return link;
    } finally {
      clearTimeout(timer);
      this.#stop.signal.removeEventListener("abort", giveUp);
    }
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {AbortSignal} signal
   */
  async #fetch(method, path, signal) {
    // With "omit", a browser does not answer a 401 by asking its user for a password.
    const credentials = this.headers.has("authorization") ? "omit" : "same-origin";
    const response = await fetch(this.base + path, { method, headers: this.headers, credentials, signal });
    if (response.ok) return response.json();
    const { status } = response;
    const problem = { status, detail: `${path} answered ${status}`, ...(await response.json().catch(() => ({}))) };
    throw status === 401 || status === 403 ? refusal(problem) : new Error(problem.detail);
  }

  /**
   * Resolves to the cause of the link's end.
   * @param {Link} link
   */
  async #use(link) {
    if (this.#stop.signal.aborted) link.drop(this.#stop.signal.reason);
    if (link.isOpen) {
      this.link = link;
      // Streams come first, so that they see what was queued.
      for (const reader of this.readers) reader.resume();
      for (const lane of this.#lanes) lane.send();
    }
    return link.lost.promise;
  }

  /**
   * Calls back once the client's state is whole again. What the callback throws is uncaught, as in any listener.
   * @param {TriplewireError} error
   */
  report(error) {
    queueMicrotask(() => this.onError(error));
  }

  /** While it closes, the handlers that still run may go on publishing. */
  checkOpen(isForHandlers = false) {
    const { aborted, reason } = this.#stop.signal;
    if (aborted) throw new TriplewireError(reason.code, reason.message, { problem: reason.problem });
    if (this.#isClosing && !isForHandlers) throw closed();
  }

  checkDrained() {
    if (this.#isClosing && this.jobs.size === 0 && this.readers.size === 0) this.#drained.resolve(undefined);
  }

  /** @param {number} timeout */
  async close(timeout) {
    this.#isClosing = true;
    for (const reader of this.readers) void reader.stop();
    this.checkDrained();
    const ended = Promise.race([this.#drained.promise, sleep(timeout, this.#stop.signal)]).then(() =>
      this.#end(closed()),
    );
    // The end waits for the handler, so the handler cannot wait for the end.
    await (this.isInHandler ? Promise.allSettled([...this.jobs].map((job) => job.outcome.promise)) : ended);
  }

  /** @param {TriplewireError} error */
  #end(error) {
    if (this.#stop.signal.aborted) return;
    this.#stop.abort(error);
    for (const job of this.jobs) job.fail(error);
    for (const lane of this.#lanes) lane.clear();
    this.link?.drop(error);
    for (const reader of this.readers) reader.abandon(error);
  }
}

/** One WebSocket: it pairs answers with calls, hands frames to their streams, and notices silence. */
class Link {
  isOpen = false;
  opened = new Deferred();
  lost = new Deferred();
  /** @type {Map<number, (frame: any, size: number) => void>} */
  streams = new Map();
  /** @type {Map<number, {text: string, answered: (answer?: any) => void}>} */
  #calls = new Map();
  #lastRef = 0;
  #silentTicks = 0;
  /** @type {ReturnType<typeof setInterval> | undefined} */
  #ticker;
  #socket;

  /**
   * @param {WebSocket & {terminate?: () => void}} socket
   * @param {number} heartbeat
   * @param {boolean} hasQuota Whether the user's publishes have a rate limit.
   */
  constructor(socket, heartbeat, hasQuota) {
    this.#socket = socket;
    this.hasQuota = hasQuota;
    socket.onopen = () => {
      this.isOpen = true;
      this.#ticker = setInterval(() => this.#tick(), 250 * heartbeat);
      this.opened.resolve(undefined);
    };
    socket.onmessage = ({ data }) => {
      try {
        this.#receive(JSON.parse(data), data.length);
      } catch (cause) {
        this.drop(new Error("a message cannot be read", { cause }));
      }
    };
    socket.onerror = (event) => this.drop(("error" in event && event.error) || new Error("the WebSocket failed"));
    socket.onclose = ({ code, reason }) => this.drop(new Error(reason || `the WebSocket closed with ${code}`));
  }

  /**
   * `answered` is called before any later frame is looked at, and with nothing if the link is lost first.
   * @param {string} text A JSON object that has keys.
   * @param {(answer?: any) => void} answered
   */
  call(text, answered) {
    this.#calls.set(++this.#lastRef, { text, answered });
    this.#socket.send(`{"ref":${this.#lastRef},${text.slice(1)}`);
  }

  /** @param {unknown} cause */
  drop(cause) {
    const socket = this.#socket;
    this.isOpen = false;
    clearInterval(this.#ticker);
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.onerror = () => {};
    // A polite close would keep Node running while it waits for a silent broker.
    if (socket.terminate) socket.terminate();
    else socket.close();
    for (const ref of this.#calls.keys()) this.#answer(ref, undefined);
    this.opened.reject(cause);
    this.lost.resolve(cause);
  }

  /** Ticks are counted rather than time, so that a program that was busy does not blame the broker. */
  #tick() {
    this.#silentTicks++;
    // A page can neither send a ping nor see one. No stream has the number 0, so this only gets an answer.
    if (this.#silentTicks === 4) this.call('{"type":"unsubscribe","stream":0}', () => {});
    if (this.#silentTicks === 8) this.drop(new Error("the broker is silent"));
  }

  /**
   * @param {any} frame
   * @param {number} size
   */
  #receive(frame, size) {
    this.#silentTicks = 0;
    if (frame.type !== "ok" && frame.type !== "error") return this.streams.get(frame.stream)?.(frame, size);
    if (frame.ref !== null) return this.#answer(frame.ref, frame);
    // The broker would not read a message for its size. If any is too large, the largest is.
    const sizes = [...this.#calls].map(([ref, { text }]) => ({ ref, bytes: new TextEncoder().encode(text).length }));
    const [largest] = sizes.sort((a, b) => b.bytes - a.bytes);
    if (largest) this.#answer(largest.ref, frame);
  }

  /**
   * @param {number} ref
   * @param {any} answer
   */
  #answer(ref, answer) {
    const call = this.#calls.get(ref);
    this.#calls.delete(ref);
    call?.answered(answer);
  }
}

/** A message that takes room in the queue until it has an outcome. */
class Job {
  outcome = new Deferred();
  /** @type {TriplewireError | undefined} Set while it waits to be sent again after a refusal. */
  refusal;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  timer;
  /** @type {number | undefined} */
  deadline;

  /**
   * @param {Session} session
   * @param {string} text
   */
  constructor(session, text) {
    if (text.length > MESSAGE_BYTES) {
      throw refusal({ status: 413, detail: "the message is over the limit of 24 MiB" });
    }
    if (session.jobs.size > 0 && session.queuedBytes + text.length > session.queueBytes) {
      throw new TriplewireError("queue_full", `the queue is full, with ${session.jobs.size} unanswered messages`);
    }
    this.session = session;
    this.text = text;
    session.jobs.add(this);
    session.queuedBytes += text.length;
  }

  /** A request is sent with the time that it has left. */
  message() {
    if (this.deadline === undefined) return this.text;
    const seconds = Math.max(1, Math.floor(this.deadline - performance.now())) / 1000;
    return `{"timeout":${seconds},${this.text.slice(1)}`;
  }

  /** @param {unknown} answer */
  succeed(answer) {
    this.outcome.resolve(answer);
    this.#release();
  }

  /** @param {TriplewireError} error */
  fail(error) {
    this.outcome.reject(error);
    this.#release();
  }

  #release() {
    clearTimeout(this.timer);
    if (this.session.jobs.delete(this)) this.session.queuedBytes -= this.text.length;
    this.session.checkDrained();
  }
}

/** Sends one kind of message, and sends again what got no answer or was told to wait. */
class Lane {
  /** @type {Job[]} */
  #waiting = [];
  /** @type {Job[]} These go before those that wait. */
  #again = [];
  #unanswered = 0;
  #wasRefused = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #pause;
  #session;
  #isOrdered;

  /**
   * @param {Session} session
   * @param {boolean} isOrdered
   */
  constructor(session, isOrdered) {
    this.#session = session;
    this.#isOrdered = isOrdered;
  }

  /**
   * @param {object} message
   * @param {number} [timeout]
   */
  add(message, timeout) {
    this.#session.checkOpen(true);
    const job = new Job(this.#session, JSON.stringify(message));
    if (timeout !== undefined) {
      job.deadline = performance.now() + 1000 * timeout;
      job.timer = setTimeout(() => {
        this.#waiting = this.#waiting.filter((other) => other !== job);
        job.fail(new TriplewireError("timeout", `no reply came within ${timeout} s`));
      }, 1000 * timeout);
    }
    this.#waiting.push(job);
    this.send();
    return job.outcome.promise;
  }

  send() {
    const { link, jobs } = this.#session;
    if (!link?.isOpen || this.#pause !== undefined) return;
    if (this.#again.length > 0) {
      if (this.#isOrdered && this.#unanswered > 0) return;
      this.#waiting = this.#again.splice(0).concat(this.#waiting);
    }
    if (this.#waiting.length === 0) this.#wasRefused = false;
    // Where a refusal is likely, one at a time: the next could be taken in its place.
    const window = this.#isOrdered && (link.hasQuota || this.#wasRefused) ? 1 : WINDOW;
    while (this.#unanswered < window) {
      const job = this.#waiting.shift();
      if (!job) return;
      if (!jobs.has(job)) continue;
      this.#unanswered++;
      job.refusal = undefined;
      link.call(job.message(), (answer) => this.#answered(link, job, answer));
    }
  }

  clear() {
    clearTimeout(this.#pause);
    this.#waiting = [];
    this.#again = [];
  }

  /**
   * @param {Link} link
   * @param {Job} job
   * @param {any} answer
   */
  #answered(link, job, answer) {
    this.#unanswered--;
    if (this.#isOrdered && answer?.type !== "error") {
      // This one is stored, or may be, so those that were refused before it can no longer keep their place.
      for (const earlier of this.#again) if (earlier.refusal) earlier.fail(earlier.refusal);
    }
    if (!answer) this.#again.push(job);
    else if (answer.type === "ok") job.succeed(answer);
    else if (!isPassing(answer.problem)) job.fail(refusal(answer.problem));
    else {
      job.refusal = refusal(answer.problem);
      this.#again.push(job);
      this.#wasRefused = true;
      if (this.#isOrdered && answer.problem.status === 429) link.hasQuota = true;
      this.#wait(answer.problem);
    }
    this.send();
  }

  /** @param {any} problem */
  #wait(problem) {
    if (this.#pause !== undefined) return;
    const resume = () => {
      this.#pause = undefined;
      this.send();
    };
    this.#pause = setTimeout(resume, 1000 * (problem.retry_after ?? 1));
    if (problem.status !== 429) this.#session.report(refusal(problem));
  }
}

/**
 * One subscription: its stream, the events that wait for its handler, and its acknowledgements.
 *
 * When its buffer is full it ends the stream, and later opens another from the same place. To stop reading the
 * socket is not possible in a page, and would hold up the answers that a handler may be waiting for.
 */
class Reader {
  opened = new Deferred();
  /** @type {{link: Link, number?: number} | undefined} The number comes with the broker's answer. */
  #stream;
  /** @type {{frame: any, size: number}[]} */
  #buffer = [];
  #bufferedBytes = 0;
  #isFull = false;
  #isWorking = false;
  #hasOpened = false;
  #hasEnded = false;
  #acksUnderWay = 0;
  /** @type {Set<string>} */
  #seen = new Set();
  /** @type {Set<string>} */
  #seenBefore = new Set();
  /** @type {string | undefined} The cursor of the last frame that was buffered. */
  #received;
  /** @type {string | undefined} The cursor up to which the handler has finished. */
  #finished;
  /** @type {string | undefined} */
  #acknowledged;
  #stop = new AbortController();
  #session;
  #definition;
  #handler;

  /**
   * @param {Session} session
   * @param {string | Record<string, unknown>} definition
   * @param {(event: Event) => unknown} handler
   */
  constructor(session, definition, handler) {
    this.#session = session;
    this.#definition = JSON.parse(JSON.stringify(definition));
    this.#handler = handler;
    const id = typeof definition === "string" ? definition : (this.#definition.id ?? undefined);
    /** @type {Subscription} */
    this.subscription = { id, warnings: [], unsubscribe: () => this.stop() };
    session.readers.add(this);
    this.#open();
  }

  /** Goes on over a new link. */
  resume() {
    this.#stream = undefined;
    this.#acknowledge();
    this.#open();
  }

  /** It does not wait for the handler, which may be its caller. */
  async stop() {
    this.#halt(closed());
    await Promise.all([this.#closeStream(), new Promise((done) => this.#acknowledge(done))]);
    this.#retire();
  }

  /** @param {TriplewireError} error */
  abandon(error) {
    this.#halt(error);
    this.#session.readers.delete(this);
    if (this.#isOwing() || (this.#isWorking && this.#hasOpened)) {
      this.#report("closed", "the client closed with an event unfinished or unacknowledged");
    }
  }

  /** @param {TriplewireError} error For a `subscribe` that still waits. */
  #halt(error) {
    this.#stop.abort();
    this.#buffer = [];
    this.opened.reject(error);
  }

  #retire() {
    if (!this.#stop.signal.aborted || this.#isWorking || this.#isOwing()) return;
    this.#session.readers.delete(this);
    this.#session.checkDrained();
  }

  #open() {
    const { link } = this.#session;
    if (!link?.isOpen || this.#stream || this.#isFull || this.#hasEnded || this.#stop.signal.aborted) return;
    /** @type {{link: Link, number?: number}} */
    const stream = (this.#stream = { link });
    link.call(
      JSON.stringify({ type: "subscribe", subscription: this.#definition, after: this.#received }),
      (answer) => {
        if (!answer) return;
        if (answer.type === "error") return this.#refused(answer.problem);
        stream.number = answer.stream;
        if (this.#stop.signal.aborted) return void this.#closeStream();
        link.streams.set(answer.stream, (frame, size) => this.#receive(frame, size));
        if (answer.warnings) this.subscription.warnings = answer.warnings;
        // To save it again would undo a change, or a deletion, that was made since.
        this.#definition = this.subscription.id ?? this.#definition;
      },
    );
  }

  async #closeStream() {
    const { link, number } = this.#stream ?? {};
    if (!link?.isOpen || number === undefined) return;
    this.#stream = undefined;
    link.streams.delete(number);
    await new Promise((done) => link.call(JSON.stringify({ type: "unsubscribe", stream: number }), done));
  }

  /** @param {any} problem */
  #refused(problem) {
    this.#stream = undefined;
    if (isPassing(problem)) {
      this.#report("refused", problem.detail, { problem });
      void sleep(problem.retry_after ?? 1, this.#stop.signal).then(() => this.#open());
    } else if (this.#hasOpened) {
      // It takes its turn, so that the handler gets what came before.
      this.#hasEnded = true;
      this.#enqueue({ type: "closed", problem }, 0);
    } else {
      this.#halt(refusal(problem));
      this.#retire();
    }
  }

  /**
   * @param {any} frame
   * @param {number} size
   */
  #receive(frame, size) {
    if (frame.type === "closed") {
      this.#stream?.link.streams.delete(frame.stream);
      return this.#refused(frame.problem);
    }
    this.#received = frame.cursor ?? this.#received;
    this.#enqueue(frame, size);
    if (this.#received === undefined) return;
    // Only with a cursor can a live stream be told later what it missed.
    this.#hasOpened = true;
    this.opened.resolve(this.subscription);
    if (frame.type !== "cursor" && frame.type !== "gap" && this.#bufferedBytes >= this.#session.bufferBytes) {
      this.#isFull = true;
      void this.#closeStream();
    }
  }

  /**
   * @param {any} frame
   * @param {number} size
   */
  #enqueue(frame, size) {
    if (this.#stop.signal.aborted) return;
    this.#buffer.push({ frame, size });
    this.#bufferedBytes += size;
    if (!this.#isWorking) void this.#work();
  }

  async #work() {
    this.#isWorking = true;
    // The caller of `subscribe` gets its result before the handler is first called.
    if (!this.#hasOpened) await sleep(0, this.#stop.signal);
    for (let next; (next = this.#buffer.shift());) {
      if (!(await this.#process(next.frame))) break;
      this.#finished = next.frame.cursor ?? this.#finished;
      this.#acknowledge();
      this.#bufferedBytes -= next.size;
      if (this.#isFull && this.#bufferedBytes <= this.#session.bufferBytes / 2) {
        this.#isFull = false;
        this.#open();
      }
    }
    this.#isWorking = false;
    this.#retire();
  }

  /**
   * Resolves to whether the frame is dealt with.
   * @param {any} frame
   */
  async #process(frame) {
    const { type, reason, uid, time, detail } = frame;
    if (type === "event") return this.#isRepeat(uid) || this.#handle(frame);
    if (type === "gap") this.#report("gap", detail, { problem: { reason, detail } });
    if (type === "failure") this.#report("undecided", detail, { problem: { uid, time, detail } });
    if (type === "closed") {
      this.#stop.abort();
      this.#report("ended", frame.problem.detail, { problem: frame.problem });
    }
    return true;
  }

  /** @param {string} uid */
  #isRepeat(uid) {
    if (this.#seen.has(uid) || this.#seenBefore.has(uid)) return true;
    if (this.#seen.size === REMEMBERED_UIDS) [this.#seenBefore, this.#seen] = [this.#seen, new Set()];
    this.#seen.add(uid);
    return false;
  }

  /** @param {any} frame */
  async #handle(frame) {
    for (let failures = 0; !this.#stop.signal.aborted; failures++) {
      try {
        await this.#call(frame);
        return true;
      } catch (cause) {
        this.#report("handler_failed", `the handler failed on the event ${frame.uid}: ${describe(cause)}`, { cause });
      }
      if (this.subscription.id === undefined) return true;
      // An acknowledgement covers all before it, so no later event can go first.
      await sleep(backOff(failures), this.#stop.signal);
    }
    return false;
  }

  /** @param {any} frame */
  #call(frame) {
    const { uid, id, topic, time, bindings, cause, hops, signer, reply_by: replyBy, error } = frame;
    const handler = this.#handler;
    this.#session.isInHandler = true;
    try {
      return handler({ uid, id, topic, time, ...content(frame), bindings, cause, hops, signer, replyBy, error });
    } finally {
      this.#session.isInHandler = false;
    }
  }

  #isOwing() {
    return this.subscription.id !== undefined && !this.#hasEnded && this.#finished !== this.#acknowledged;
  }

  /**
   * One acknowledgement is under way at a time, and the next covers all that was finished meanwhile.
   * @param {(nothing?: undefined) => void} [done] With this, it goes at once.
   */
  #acknowledge(done) {
    const { link } = this.#session;
    if (!link?.isOpen || !this.#isOwing() || (this.#acksUnderWay > 0 && !done)) return done?.();
    const cursor = this.#finished;
    this.#acksUnderWay++;
    link.call(JSON.stringify({ type: "ack", subscription: this.subscription.id, cursor }), async (answer) => {
      done?.();
      const problem = answer?.problem;
      if (problem) this.#report("refused", `an acknowledgement was refused: ${problem.detail}`, { problem });
      if (problem && isPassing(problem)) await sleep(problem.retry_after ?? 1);
      else if (answer) this.#acknowledged = cursor;
      this.#acksUnderWay--;
      this.#acknowledge();
      this.#retire();
    });
  }

  /**
   * @param {TriplewireError["code"]} code
   * @param {string} message
   * @param {{problem?: Record<string, any>, cause?: unknown}} [details]
   */
  #report(code, message, details) {
    this.#session.report(new TriplewireError(code, message, { ...details, subscription: this.subscription }));
  }
}

class Deferred {
  /** @type {(value: any) => void} */
  resolve = () => {};
  /** @type {(cause: unknown) => void} */
  reject = () => {};
  /** @type {Promise<any>} */
  promise = new Promise((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });
}

/** @returns {Promise<(url: URL) => WebSocket>} */
async function socketOpener() {
  if (globalThis.WebSocket) return (url) => new WebSocket(url);
  // Node has none before version 22. The name is in a variable so that bundlers leave it alone.
  const name = "ws";
  try {
    const ws = await import(/* webpackIgnore: true */ /* @vite-ignore */ name);
    return (url) => new ws.WebSocket(url, { maxPayload: 0 });
  } catch (cause) {
    throw new TriplewireError("closed", "this runtime has no WebSocket: install the package `ws`", { cause });
  }
}

/** @param {string | URL} given */
function baseOf(given) {
  if (!/^https?:\/\//i.test(String(given))) throw new TypeError("the broker's URL must start with http:// or https://");
  const url = new URL(given);
  if (url.username || url.password || url.search) {
    throw new TypeError("the broker's URL takes no credentials or query: use the options");
  }
  return url.origin + url.pathname.replace(/\/?$/, "/");
}

/** @param {ClientOptions} options */
function authorization({ token, user, password }) {
  if ((user === undefined) !== (password === undefined) || (token !== undefined && user !== undefined)) {
    throw new TypeError("give either `token`, or `user` and `password`");
  }
  if (user !== undefined) {
    return new Headers({ authorization: `Basic ${toBase64(new TextEncoder().encode(`${user}:${password}`))}` });
  }
  if (token === undefined) return new Headers();
  // The runtime's own error would show the token.
  if (!/^[!-~]+$/.test(token.trim())) throw new TypeError("`token` must be printable ASCII with no spaces");
  return new Headers({ authorization: `Bearer ${token.trim()}` });
}

/**
 * @param {object} options
 * @param {string} known
 */
function checkKeys(options, known) {
  const keys = known.split(" ");
  const unknown = Object.keys(options).find((key) => !keys.includes(key));
  if (unknown !== undefined) throw new TypeError(`there is no option \`${unknown}\`, only ${keys.join(", ")}`);
}

/**
 * @param {string} name
 * @param {number} value
 */
function positive(name, value, most = Number.MAX_SAFE_INTEGER) {
  if (typeof value === "number" && value > 0 && value <= most) return value;
  throw new TypeError(`\`${name}\` must be a number over 0, and at most ${most}`);
}

/**
 * @param {string} topic
 * @param {unknown} body
 * @param {PublishOptions} options
 */
function publication(topic, body, { contentType, headers, id, expires, delay, mapping, idempotencyKey }) {
  // `randomUUID` is missing from pages that are served without TLS.
  const idempotency_key = idempotencyKey ?? toBase64(crypto.getRandomValues(new Uint8Array(18)));
  const options = { headers: forJson("`headers`", headers), id, expires, delay, mapping, idempotency_key };
  return { type: "publish", topic, ...bodyFields(body, contentType), ...options };
}

/**
 * @param {unknown} body
 * @param {string | undefined} content_type
 */
function bodyFields(body, content_type) {
  if (typeof body === "string") return { body, content_type };
  if (body instanceof ArrayBuffer) return { body_base64: toBase64(new Uint8Array(body)), content_type };
  if (ArrayBuffer.isView(body)) {
    return { body_base64: toBase64(new Uint8Array(body.buffer, body.byteOffset, body.byteLength)), content_type };
  }
  const json = JSON.stringify(forJson("a body", body));
  if (json === undefined) throw new TypeError("a body must be text, bytes, or a value that JSON can hold");
  return { body: json, content_type: content_type ?? "application/json" };
}

/**
 * Refuses a `Map`, a `Blob`, `Headers`, `FormData` and the like, of which JSON would make `{}`.
 * @param {string} name
 * @param {any} value
 */
function forJson(name, value) {
  const kind = Object.prototype.toString.call(value).slice(8, -1);
  if (!value || typeof value !== "object" || kind === "Object" || kind === "Array" || value.toJSON) return value;
  throw new TypeError(`${name} cannot be of the type ${kind}, which JSON does not hold`);
}

/** @param {any} frame */
function content(frame) {
  /** @type {string | Uint8Array} */
  const body = frame.body ?? Uint8Array.from(atob(frame.body_base64 ?? ""), (letter) => letter.charCodeAt(0));
  const json = () =>
    JSON.parse(typeof body === "string" ? body : new TextDecoder("utf-8", { fatal: true }).decode(body));
  return { contentType: frame.content_type, headers: frame.headers ?? {}, body, json };
}

/** @param {Uint8Array} bytes */
function toBase64(bytes) {
  let text = "";
  for (let at = 0; at < bytes.length; at += 8192) text += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return btoa(text);
}

function closed() {
  return new TriplewireError("closed", "the client is closed");
}

/** @param {any} problem */
function refusal(problem) {
  const code = PROBLEM_CODES[/** @type {keyof typeof PROBLEM_CODES} */ (problem.type)] ?? "refused";
  return new TriplewireError(code, problem.detail, { problem });
}

/**
 * Whether waiting may end the problem.
 * @param {any} problem
 */
function isPassing({ status, type }) {
  return status === 429 || (status === 503 && !(type in PROBLEM_CODES));
}

/**
 * @param {unknown} cause
 * @returns {string}
 */
function describe(cause) {
  if (!(cause instanceof Error)) return typeof cause === "string" ? cause : "a value that is no Error was thrown";
  return cause.cause instanceof Error && cause.cause.message
    ? `${cause.message}: ${cause.cause.message}`
    : cause.message;
}

/**
 * In seconds. It is spread out, so that the clients of a broker that restarts do not all come at once.
 * @param {number} failures
 */
function backOff(failures) {
  return Math.min(10, 0.1 * 2 ** failures) * (0.5 + Math.random() / 2);
}

/**
 * @param {number} seconds
 * @param {AbortSignal} [signal] Ends it early.
 * @returns {Promise<void>}
 */
function sleep(seconds, signal) {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, 1000 * seconds);
    signal?.addEventListener("abort", wake);
  });
}
