// The runs' pictures, their layers, and saving.

import { $, list, onPress, press, set } from "./dom.js";
import { Panel } from "./panel.js";
import { ask } from "./server.js";
import { change, layers, obstacle, onChange, photo, scene, session, shownLayer, state, tell } from "./state.js";

export const panels = session.runs.map((run) => new Panel(run));

$("#runs").append(...panels.map((panel) => panel.figure));
$("#runs").style.setProperty("--columns", panels.length <= 3 ? panels.length : Math.ceil(Math.sqrt(panels.length)));
list($("#layers"), "button", layers, (button, value) => {
  set(button, { value, textContent: { image: "relit", photo: "original" }[value] ?? value.replaceAll("_", " ") });
});

onChange((moving) => {
  const layer = shownLayer();
  press("#layers", layer);
  // Under a map a draft always comes first, so that the frames behind it are stored before anyone drags.
  const draft = layer === "photo" ? null : (moving ?? (state.mode === "map" && layer === "image" ? "light" : null));
  for (const panel of panels) {
    panel.show(scene(layer), draft);
    const hasLayer = state.layer === "photo" || panel.run.layers.includes(state.layer);
    set(panel.save, { disabled: Boolean(obstacle()) || !hasLayer });
  }
});

/** The server draws the state again at full size, so what the canvas holds just now does not matter. */
async function save(run) {
  tell("busy", `Saving ${photo().name} at full size…`);
  try {
    const { headers, content } = await ask("POST", "save", JSON.stringify({ ...scene(state.layer), run: run.id }));
    const link = { href: URL.createObjectURL(content), download: decodeURIComponent(headers.get("File-Name")) };
    Object.assign(document.createElement("a"), link).click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    tell("done", `Saved as ${link.download}.`);
  } catch (error) {
    tell("error", error.message);
  }
}

for (const panel of panels) panel.save.onclick = () => save(panel.run);
onPress("#layers", (layer) => change({ layer }));

addEventListener("keydown", (event) => {
  const step = { "[": -1, "]": 1 }[event.key];
  if (step) {
    change({ layer: layers.at((layers.indexOf(state.layer) + step) % layers.length) });
    $("#layers [aria-pressed=true]").scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  if (event.key.toLowerCase() === "o" && !event.ctrlKey && !event.metaKey) change({ original: true });
});
for (const type of ["keyup", "blur"]) addEventListener(type, () => state.original && change({ original: false }));
