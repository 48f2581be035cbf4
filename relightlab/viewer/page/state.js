// All that the page knows. The page is drawn from `state` alone, and only `change` alters it.

import { $, set } from "./dom.js";
import { askJson } from "./server.js";
import { linear } from "./sphere.js";

const { photos, maps, backdrops, ...rest } = await askJson("GET", "session").catch((error) => {
  set($("#notice"), { hidden: false, className: "error" });
  set($("#notice p"), { textContent: error.message });
  return new Promise(() => {}); // there is nothing to show until the page is reloaded
});
export const session = rest;
export const layers = [...new Set(["image", "photo", ...session.runs.flatMap((run) => run.layers)])];

/** What the user has chosen. The browser keeps it for as long as this server runs. */
const CHOICES = {
  photo: null,
  faces: {}, // by photo, where they differ from those that were found: the `boxes`, and which one is `chosen`
  mode: "lamps",
  lamps: [{ azimuth: 35, elevation: 20, intensity: 1, colour: "#ffffff" }],
  lamp: 0,
  map: null,
  rotation: 0,
  reference: null,
  exposure: 0,
  strength: 100,
  autoCorrect: false,
  backdrop: "auto", // or "relight", "keep", "black", "map", or a picture's id
  view: [0, 0],
  layer: "image",
};

export const state = {
  ...CHOICES,
  ...remembered(),
  photos,
  maps,
  backdrops,
  marking: null, // the box that is being placed
  original: false,
  orbiting: false,
  notice: null, // its `text`, and its `kind`: "busy", "done" or "error"
};

function remembered() {
  try {
    const stored = JSON.parse(localStorage.relightlab);
    return stored.session === session.id ? stored.choices : {};
  } catch {
    return {};
  }
}

function remember() {
  const choices = Object.fromEntries(Object.keys(CHOICES).map((key) => [key, state[key]]));
  try {
    localStorage.relightlab = JSON.stringify({ session: session.id, choices });
  } catch {
    // A browser that stores nothing for sites still shows the page.
  }
}

const listeners = [];
export const onChange = (listener) => listeners.push(listener);

/** `moving` says what is in motion, "light" or "view", and allows a quick draft. */
export function change(changes = {}, moving = null) {
  Object.assign(state, changes);
  // No choice outlives what it names.
  state.photo = (photo() ?? state.photos[0])?.id ?? null;
  state.map = (map() ?? state.maps[0])?.id ?? null;
  state.reference = reference()?.id ?? null;
  const isBackdropGone = state.backdrop === "map" ? state.mode !== "map" : Number.isInteger(state.backdrop) && !backdrop();
  if (isBackdropGone) state.backdrop = CHOICES.backdrop;
  if (!canMoveLight()) state.orbiting = false;
  if (!moving) remember();
  for (const listener of listeners) listener(moving);
}

addEventListener("pagehide", remember);

export const tell = (kind, text) => change({ notice: { kind, text } });

export const photo = () => state.photos.find(({ id }) => id === state.photo);
export const reference = () => state.photos.find(({ id }) => id === state.reference);
export const map = () => state.maps.find(({ id }) => id === state.map);
export const backdrop = () => state.backdrops.find(({ id }) => id === state.backdrop);

/** A photo's faces. A box is left, top, width and height in the file's pixels; one that was found has a roll too. */
export const facesOf = (photo) => state.faces[photo?.id] ?? { boxes: photo?.faces ?? [], chosen: null };

export function relitFaces(photo) {
  const { boxes, chosen } = facesOf(photo);
  return chosen === null ? boxes : [boxes[chosen]];
}

export const isMarking = () => Boolean(photo() && (state.marking || !facesOf(photo()).boxes.length));
export const canMoveLight = () => (state.mode === "lamps" || state.mode === "map") && !obstacle();
export const shownLayer = () => (state.original || obstacle() ? "photo" : state.layer);

/** What the user must do before the photo can be relit, or null. */
export function obstacle() {
  if (!photo()) return "Open a photo with the + button, or drop one on the page.";
  if (state.marking) {
    const keys = " Or move this box with the arrow keys, resize it with + and −, and press Enter.";
    return `Drag a box round the face, from forehead to chin.${matchMedia("(pointer: coarse)").matches ? "" : keys}`;
  }
  if (isMarking()) {
    const advice = "If it shows one, drag a box round it from forehead to chin. Otherwise open another photo.";
    return `No face was found in ${photo().name}. ${advice}`;
  }
  if (state.mode === "map" && !map()) return "Open an environment map with the + button.";
  if (state.mode !== "like") return null;
  if (!reference()) return "Choose the portrait whose light to copy, or open one with the + button.";
  if (facesOf(reference()).boxes.length) return null;
  return `No face was found in ${reference().name}, so its light cannot be copied. Choose another portrait.`;
}

/** The picture that the state describes, as the server takes it. */
export function scene(layer) {
  if (layer === "photo") return { photo: state.photo, layer };
  const { view, backdrop, strength } = state;
  const { boxes, chosen } = facesOf(photo());
  const face = chosen === null ? null : chosen + 1;
  const look = { light: light(), view, backdrop, strength: strength / 100, auto_correct: state.autoCorrect };
  return { photo: state.photo, layer, faces: boxes, face, ...look };
}

function light() {
  const { mode, rotation, exposure } = state;
  if (mode === "map") return { map: state.map, rotation, exposure };
  if (mode === "like") return { like: state.reference, faces: relitFaces(reference()), exposure };
  if (mode === "even") return { exposure };
  const weights = ({ colour, intensity }) => linear(colour).map((value) => value * intensity * 2 ** exposure);
  return { lamps: state.lamps.map((lamp) => [lamp.azimuth, lamp.elevation, ...weights(lamp)]) };
}
