// Keeps one view's data fresh. It asks nothing while the page is hidden, since hosted state is billed by the read.

import { span } from "./format.js";
import { token } from "./token.js";

const PATIENCE = 60_000;
const SLOW = 8_000;
const UNREACHABLE = "The server does not answer. Is `setpoint ui` still running?";

export class Feed {
  path = null;
  view = null;
  missing = null;
  source = "";
  #error = null;
  #waitingSince = null;
  #poll = 2;
  #skew = 0;
  #timer = null;
  #turn = 0;
  #changed;

  constructor(changed) {
    this.#changed = changed;
    document.addEventListener("visibilitychange", () => this.#ask());
  }

  /** The server's time, which countdowns go by. */
  get now() {
    return Date.now() / 1000 + this.#skew;
  }

  /** A server that hangs sends no error, and what is shown grows old all the same. */
  get error() {
    const waited = Date.now() - (this.#waitingSince ?? Date.now());
    return this.#error ?? (waited > SLOW ? `The server has not answered for ${span(waited / 1000)}.` : null);
  }

  follow(path) {
    Object.assign(this, { path, view: null, missing: null });
    this.#ask();
  }

  async #ask() {
    clearTimeout(this.#timer);
    const turn = ++this.#turn;
    this.#waitingSince = document.hidden ? null : (this.#waitingSince ?? Date.now());
    if (document.hidden) return;
    const headers = { Authorization: `Bearer ${token}` };
    const answer = await fetch(this.path, { headers, signal: AbortSignal.timeout(PATIENCE) })
      .then((reply) => reply.json().catch(() => ({ error: `The server answered ${reply.status}; see its output.` })))
      .catch(() => ({ error: UNREACHABLE }));
    if (turn !== this.#turn) return;
    this.#take(answer);
    this.#timer = setTimeout(() => this.#ask(), this.#poll * 1000);
    this.#changed();
  }

  #take({ view = null, missing = null, error = null, now, poll, source }) {
    this.#error = error;
    this.#waitingSince = null;
    // What was last seen stays up under an error's banner.
    if (!error) Object.assign(this, { view, missing });
    if (!now) return;
    this.source = source;
    this.#poll = poll;
    this.#skew = now - Date.now() / 1000;
  }
}
