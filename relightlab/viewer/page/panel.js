// One run's picture. It has one request on its way at most, and then asks for the newest state, so a slow model
// skips frames and never falls behind the pointer.

const headers = { Authorization: `token ${new URLSearchParams(location.search).get("token")}` };

/** The server's answer; its complaint, or its absence, is thrown. */
export async function ask(path, body) {
  const response = await fetch(path, { method: body ? "POST" : "GET", body, headers }).catch(() => {
    throw new Error("The viewer has stopped. Start `relightlab view` again, and open the address that it prints.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export class Panel {
  constructor(run, onDrawn) {
    this.run = run;
    this.onDrawn = onDrawn;
    this.figure = document.querySelector("#run").content.firstElementChild.cloneNode(true);
    this.canvas = this.figure.querySelector("canvas");
    this.note = this.figure.querySelector(".note");
    this.canvas.ariaLabel = this.figure.querySelector("b").textContent = run.name;
    this.figure.querySelector("figcaption span").textContent = run.detail;
    this.figure.querySelector("figcaption").title = `${run.name}: ${run.detail}`;
    this.figure.querySelector("button").onclick = () => this.save();
    this.busy = false;
  }

  async show(scene) {
    this.wanted = JSON.stringify({ ...scene, run: this.run.id });
    if (this.busy) return;
    this.busy = true;
    while (this.shown !== this.wanted) {
      this.figure.ariaBusy = true;
      this.shown = this.wanted;
      try {
        const picture = await createImageBitmap(await (await ask("draw", this.shown)).blob());
        Object.assign(this.canvas, { width: picture.width, height: picture.height });
        this.canvas.getContext("bitmaprenderer").transferFromImageBitmap(picture);
        this.note.textContent = "";
        this.onDrawn(this);
      } catch (error) {
        this.note.textContent = error.message;
      }
    }
    this.figure.querySelector("button").disabled = Boolean(this.note.textContent);
    this.figure.ariaBusy = this.busy = false;
  }

  /** Where the event lies in the picture's own pixels. The canvas shows it whole and centred. */
  pixelAt(event) {
    const { width, height } = this.canvas;
    const box = this.canvas.getBoundingClientRect();
    const scale = Math.min(box.width / width, box.height / height);
    return [width / 2 + (event.x - box.x - box.width / 2) / scale, height / 2 + (event.y - box.y - box.height / 2) / scale];
  }

  save() {
    const download = `${this.run.name}-${JSON.parse(this.shown).layer}.png`;
    Object.assign(document.createElement("a"), { href: this.canvas.toDataURL(), download }).click();
  }
}
