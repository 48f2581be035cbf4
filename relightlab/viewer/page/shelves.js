// The photos, maps and backdrops: opening, choosing and removing them.

import { $, $$, list, onPress, press, set } from "./dom.js";
import { ask, askJson } from "./server.js";
import { change, onChange, session, state, tell } from "./state.js";

/** For each use of a file: the shelf that holds it, and what choosing it changes. */
const USES = {
  photo: { shelf: "photos", choice: (photo) => ({ photo, marking: null }) },
  reference: { shelf: "photos", choice: (reference) => ({ reference, mode: "like" }) },
  map: { shelf: "maps", choice: (map) => ({ map, mode: "map" }) },
  backdrop: { shelf: "backdrops", choice: (backdrop) => ({ backdrop }) },
};

const placeOnShelf = (use) => state[USES[use].shelf].findIndex(({ id }) => id === state[use]);

onChange((moving) => {
  if (moving) return;
  for (const [use, { shelf }] of Object.entries(USES)) {
    list($(`#${use}s`), "button", state[shelf], (button, { id, name, thumbnail }) => {
      if (button.value === String(id)) return;
      set(button, { value: id, title: name });
      button.replaceChildren(Object.assign(new Image(), { src: thumbnail, alt: name, draggable: false }));
    });
    press(`#${use}s`, state[use]);
  }
  for (const button of $$("[data-remove]")) set(button, { disabled: placeOnShelf(button.dataset.remove) < 0 });
});

/** The server decides what each file is: a map is taken for a map, whichever button opened it. */
async function open(files, use) {
  const { shelf: asked } = USES[use];
  const complaints = [];
  let remark;
  for (const file of files) {
    tell("busy", `Opening ${file.name}…`);
    try {
      if (file.size > session.most_bytes) throw new Error(`${file.name} is over ${session.most_bytes / 1e6} MB. Choose a smaller file.`);
      const bytes = await file.arrayBuffer().catch(() => Promise.reject(new Error(`${file.name} cannot be read. Choose an image file.`)));
      const { shelf, item } = await askJson("POST", `${asked}?name=${encodeURIComponent(file.name)}`, bytes);
      change({ [shelf]: [...state[shelf], item], ...USES[shelf === asked ? use : "map"].choice(item.id) });
      if (shelf !== asked) remark = `${file.name} is an environment map, so it now lights the photo.`;
    } catch (error) {
      complaints.push(error.message);
    }
  }
  if (complaints.length) tell("error", complaints.join("\n"));
  else if (files.length) change({ notice: remark && { kind: "done", text: remark } });
}

/** Its neighbour takes its place. */
function remove(use) {
  const { shelf, choice } = USES[use];
  const place = placeOnShelf(use);
  const rest = state[shelf].toSpliced(place, 1);
  ask("DELETE", `${shelf}/${state[use]}`).catch((error) => tell("error", error.message));
  change({ [shelf]: rest, ...choice((rest[place] ?? rest.at(-1))?.id ?? -1) });
}

for (const [use, { choice }] of Object.entries(USES)) onPress(`#${use}s`, (id) => change(choice(Number(id))));
for (const button of $$("[data-remove]")) button.onclick = () => remove(button.dataset.remove);
for (const input of $$("[data-open]")) {
  input.onchange = () => {
    open([...input.files], input.dataset.open);
    input.value = "";
  };
}

document.onpaste = (event) => open([...event.clipboardData.files], "photo");
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dropping", event.dataTransfer.types.includes("Files"));
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  open([...event.dataTransfer.files], "photo");
};
