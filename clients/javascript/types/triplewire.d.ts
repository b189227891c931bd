/** Every error of this client but a wrong argument, which is a `TypeError`. */
export class TriplewireError extends Error {
    /**
     * @param {"refused" | "timeout" | "no_handler" | "handler_failed" | "queue_full" | "closed" | "disconnected"
     *   | "gap" | "undecided" | "ended"} code
     * @param {string} message
     * @param {{problem?: Record<string, any>, subscription?: Subscription, cause?: unknown}} [details]
     */
    constructor(code: "refused" | "timeout" | "no_handler" | "handler_failed" | "queue_full" | "closed" | "disconnected" | "gap" | "undecided" | "ended", message: string, details?: {
        problem?: Record<string, any>;
        subscription?: Subscription;
        cause?: unknown;
    });
    code: "timeout" | "no_handler" | "handler_failed" | "refused" | "queue_full" | "closed" | "disconnected" | "gap" | "undecided" | "ended";
    /** What the broker said: an RFC 9457 problem, a gap, or a failure. */
    problem: Record<string, any> | undefined;
    /** The subscription that it is about. */
    subscription: Subscription | undefined;
}
/** One connection to a broker, which is made at once, and made again whenever it is lost. */
export class Client {
    /**
     * @param {string | URL} url The broker's, such as `http://localhost:7420`.
     * @param {ClientOptions} [options]
     */
    constructor(url: string | URL, options?: ClientOptions);
    /**
     * Resolves once the broker has synced the document. Publishes are stored once each, in the order of the calls.
     * @param {string} topic
     * @param {unknown} body Text, bytes, or any other value as JSON.
     * @param {PublishOptions} [options]
     * @returns {Promise<Published>}
     */
    publish(topic: string, body: unknown, options?: PublishOptions): Promise<Published>;
    /**
     * Publishes to a request topic, and resolves to the reply. Time spent without a connection counts.
     * @param {string} topic
     * @param {unknown} body
     * @param {RequestOptions} [options]
     * @returns {Promise<Reply>}
     */
    request(topic: string, body: unknown, options?: RequestOptions): Promise<Reply>;
    /**
     * Answers a request that a handler was given. Resolves to false if it had timed out or been answered.
     * @param {Event} request
     * @param {unknown} [body]
     * @param {ReplyOptions} [options]
     * @returns {Promise<boolean>}
     */
    reply(request: Event, body?: unknown, options?: ReplyOptions): Promise<boolean>;
    /**
     * Calls `handler` with each event, one at a time, and awaits it. Resolves once the broker is matching.
     * @param {string | Record<string, unknown>} subscription The id of one that exists; an object with an `id`,
     *   which is created or replaced; or an object with none, for a live stream.
     * @param {(event: Event) => unknown} handler
     * @returns {Promise<Subscription>}
     */
    subscribe(subscription: string | Record<string, unknown>, handler: (event: Event) => unknown): Promise<Subscription>;
    /**
     * Unsubscribes, and waits for running handlers and for the broker's answers. What is left then is rejected.
     * In a handler it waits only for the answers. A handler that has awaited something else must not wait for it.
     * @param {number} [timeout] The seconds to wait: 10.
     * @returns {Promise<void>}
     */
    close(timeout?: number): Promise<void>;
    #private;
}
export type ClientOptions = {
    /**
     * A token to sign in with.
     */
    token?: string | undefined;
    /**
     * A user to sign in as, with `password`.
     */
    user?: string | undefined;
    password?: string | undefined;
    /**
     * Seconds of silence before the broker is probed, and again before it is given up: 15.
     */
    heartbeat?: number | undefined;
    /**
     * Room for the messages that the broker has not answered yet: 16 MiB.
     */
    queueBytes?: number | undefined;
    /**
     * Room for the events that wait for one subscription's handler: 16 MiB.
     */
    bufferBytes?: number | undefined;
    /**
     * Gets gaps, and the errors that no call can: `console.error`.
     */
    onError?: ((error: TriplewireError) => void) | undefined;
};
export type PublishOptions = {
    contentType?: string | undefined;
    headers?: Record<string, string> | undefined;
    /**
     * The publisher's key within the topic.
     */
    id?: string | undefined;
    /**
     * Seconds from when the broker takes it, or an RFC 3339 time.
     */
    expires?: string | number | undefined;
    /**
     * Likewise.
     */
    delay?: string | number | undefined;
    mapping?: string | undefined;
    /**
     * Generated if absent. Give one to make a repeat by another process safe.
     */
    idempotencyKey?: string | undefined;
};
/**
 * `timeout` is in seconds: 30.
 */
export type RequestOptions = Omit<PublishOptions, "delay"> & {
    timeout?: number;
};
export type ReplyOptions = {
    contentType?: string | undefined;
    headers?: Record<string, string> | undefined;
    /**
     * Fails the request with this cause, in place of a body.
     */
    error?: string | undefined;
};
export type Receipt = {
    id: string;
    uid: string;
    duplicate: boolean;
    mapping?: string | null | undefined;
    matched?: number | undefined;
    /**
     * Where a filter rerouted the event to.
     */
    topic?: string | undefined;
};
/**
 * A receipt for each event in the document.
 */
export type Published = {
    events: Receipt[];
    warnings: string[];
};
export type Reply = {
    /**
     * The request's.
     */
    uid: string;
    contentType: string;
    headers: Record<string, string>;
    /**
     * Bytes only where it is not UTF-8.
     */
    body: string | Uint8Array;
    /**
     * Parses the body.
     */
    json: () => any;
};
export type Event = {
    uid: string;
    id: string;
    topic: string;
    time: string;
    contentType: string;
    headers: Record<string, string>;
    /**
     * Bytes only where it is not UTF-8.
     */
    body: string | Uint8Array;
    /**
     * Parses the body.
     */
    json: () => any;
    /**
     * The rows of a `SELECT`, as in SPARQL JSON results.
     */
    bindings?: Record<string, any>[] | undefined;
    /**
     * The uid of the event that this one was made of.
     */
    cause?: string | undefined;
    hops?: number | undefined;
    /**
     * The broker that signed it, if it came through a mesh.
     */
    signer?: {
        broker: string;
        organisation?: string | null;
    } | undefined;
    /**
     * For a request, the time at which it times out.
     */
    replyBy?: string | undefined;
    /**
     * Why the rows or graph of this match could not be worked out.
     */
    error?: string | undefined;
};
export type Subscription = {
    /**
     * A live stream has none.
     */
    id: string | undefined;
    warnings: string[];
    /**
     * Stops calling the handler. The broker keeps a subscription with an id.
     */
    unsubscribe: () => Promise<void>;
};
