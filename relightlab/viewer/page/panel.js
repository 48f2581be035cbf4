// One run's picture. It has one request on its way at most, and then asks for the newest state, so a slow model
// skips frames and never falls behind the pointer. A sharp picture that is no longer wanted is called off.

import { $, set } from "./dom.js";
import { ask } from "./server.js";

const SETTLE_MS = 200; // of stillness, before a draft gives way to the sharp picture
const PATIENCE_MS = 400;
const KEPT = 8;

export class Panel {
  #sharp; // the request for the picture that the state describes
  #wanted; // that, or its draft
  #shown;
  #pending;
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
    this.figure.ariaBusy = true;
    clearTimeout(this.#settling);
    if (!moving || this.#kept.has(this.#sharp)) return void this.#want(this.#sharp);
    this.#want(request(moving));
    this.#settling = setTimeout(() => this.#want(this.#sharp), SETTLE_MS);
  }

  async #want(request) {
    this.#wanted = request;
    if (this.#pending?.isSharp) this.#pending.calling.abort();
    if (this.#pending) return;
    while (this.#shown !== this.#wanted) await this.#draw(this.#wanted);
    this.figure.ariaBusy = this.#shown !== this.#sharp;
  }

  async #draw(request) {
    const { isSharp, calling } = (this.#pending = { isSharp: request === this.#sharp, calling: new AbortController() });
    const waiting = setTimeout(() => (this.status.textContent = "Rendering…"), PATIENCE_MS);
    let [status, complaint] = [this.run.detail, ""];
    try {
      if (JSON.parse(request).photo === null) throw new Error("No photo is open.");
      const answer = this.#kept.get(request) ?? (await ask("POST", "draw", request, calling.signal));
      const picture = await createImageBitmap(answer.content);
      set(this.canvas, { width: picture.width, height: picture.height });
      this.canvas.getContext("bitmaprenderer").transferFromImageBitmap(picture);
      if (isSharp) this.#kept = new Map([...this.#kept.set(request, answer)].slice(-KEPT));
      const gain = Number(answer.headers.get("Display-Gain"));
      status = gain > 1 ? `shown ${gain} times as bright` : (!isSharp && this.#rate()) || status;
    } catch (error) {
      complaint = error.message;
    }
    clearTimeout(waiting);
    this.#pending = null;
    set(this.status, { textContent: status });
    if (complaint && calling.signal.aborted) return;
    set(this.note, { textContent: complaint });
    this.#shown = request;
  }

  #rate() {
    const now = performance.now();
    this.#draftTimes = [...this.#draftTimes.filter((time) => now - time < 1000), now];
    return now - this.#draftTimes[0] > 700 ? `${this.#draftTimes.length} pictures a second` : "";
  }

  /** Where the event lies in the pixels of a picture of this size, which the frame shows whole and centred. */
  pixelAt(event, { width, height }) {
    const box = this.frame.getBoundingClientRect();
    const scale = Math.min(box.width / width, box.height / height);
    return [width / 2 + (event.x - box.x - box.width / 2) / scale, height / 2 + (event.y - box.y - box.height / 2) / scale];
  }
}
