// One run's picture. It asks only for the newest state, and only when it has room, so a slow model skips frames and
// never falls behind the pointer. A sharp picture that is no longer wanted is called off.

import { $, set } from "./dom.js";
import { ask } from "./server.js";

const SETTLE_MS = 200; // of stillness, before a draft gives way to the sharp picture
const QUICK_MS = 150; // while answers come this soon, the server draws the next as the browser shows the last
const PATIENCE_MS = 400;
const KEPT = 8;

export class Panel {
  #sharp; // the request for the picture that the state describes
  #wanted; // that, or its draft
  #asked; // the last call
  #shown; // the call whose answer is on the canvas
  #pending = new Set();
  #room = 1;
  #settling;
  #kept = new Map(); // the last sharp answers, by request
  #draftTimes = [];

  constructor(run) {
    this.run = run;
    this.figure = $("#run").content.firstElementChild.cloneNode(true);
    const parts = { frame: ".frame", canvas: "canvas", outlines: "svg", note: ".note", status: "span", save: "button" };
    for (const [name, selector] of Object.entries(parts)) this[name] = this.figure.querySelector(selector);
    this.canvas.ariaLabel = this.figure.querySelector("b").textContent = run.name;
    this.figure.querySelector("figcaption").title = `${run.name}: ${run.detail}`;
  }

  /** With `moving`, a draft comes first. */
  show(scene, moving) {
    const request = (moving) => JSON.stringify({ ...scene, run: this.run.id, moving });
    if (request() === this.#sharp) return;
    this.#sharp = request();
    clearTimeout(this.#settling);
    if (!moving || this.#kept.has(this.#sharp)) return void this.#want(this.#sharp);
    this.#want(request(moving));
    this.#settling = setTimeout(() => this.#want(this.#sharp), SETTLE_MS);
  }

  #want(request) {
    this.#wanted = request;
    for (const call of this.#pending) if (call.isSharp && call.request !== request) call.stop.abort();
    const isAsked = this.#asked?.request === request && !this.#asked.stop.signal.aborted;
    if (!isAsked && this.#pending.size < this.#room) this.#draw(request);
    set(this.figure, { ariaBusy: this.#shown !== this.#asked || this.#shown.request !== this.#sharp });
  }

  async #draw(request) {
    const call = { request, isSharp: request === this.#sharp, stop: new AbortController(), start: performance.now() };
    call.number = (this.#asked?.number ?? 0) + 1;
    this.#pending.add((this.#asked = call));
    const waiting = setTimeout(() => (this.status.textContent = "Rendering…"), PATIENCE_MS);
    const { picture, gain, complaint } = await this.#answer(call).catch((error) => ({ complaint: error.message }));
    clearTimeout(waiting);
    this.#pending.delete(call);
    this.#room = !call.isSharp && performance.now() - call.start < QUICK_MS ? 2 : 1;
    if (!call.stop.signal.aborted && call.number > (this.#shown?.number ?? 0)) {
      this.#shown = call;
      if (picture) {
        set(this.canvas, { width: picture.width, height: picture.height });
        this.canvas.getContext("bitmaprenderer").transferFromImageBitmap(picture);
      }
      const status = gain > 1 ? `shown ${gain} times as bright` : !call.isSharp && this.#rate();
      set(this.status, { textContent: status || this.run.detail });
      set(this.note, { textContent: complaint ?? "" });
    }
    this.#want(this.#wanted);
  }

  async #answer({ request, isSharp, stop }) {
    if (JSON.parse(request).photo === null) throw new Error("No photo is open.");
    const answer = this.#kept.get(request) ?? (await ask("POST", "draw", request, stop.signal));
    if (isSharp) this.#kept = new Map([...this.#kept.set(request, answer)].slice(-KEPT));
    return { picture: await createImageBitmap(answer.content), gain: Number(answer.headers.get("Display-Gain")) };
  }

  #rate() {
    const now = performance.now();
    this.#draftTimes = [...this.#draftTimes.filter((time) => now - time < 1000), now];
    return now - this.#draftTimes[0] > 700 ? `${this.#draftTimes.length} frames a second` : "";
  }

  /** Where the event lies in the pixels of a picture of this size, which the frame shows whole and centred. */
  pixelAt(event, { width, height }) {
    const box = this.frame.getBoundingClientRect();
    const scale = Math.min(box.width / width, box.height / height);
    return [width / 2 + (event.x - box.x - box.width / 2) / scale, height / 2 + (event.y - box.y - box.height / 2) / scale];
  }
}
