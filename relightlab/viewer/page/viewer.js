// The page's state and controls. Every change goes through `update`.

import { Panel, ask } from "./panel.js";
import { angles, anglesAt, clamp, direction, linear, paintLamps, paintMap, placeOf, wrap } from "./sphere.js";

const SETTLE_MS = 200; // of stillness, before a draft gives way to the exact picture
const ORBIT_MS = 6000;
const SPARE_LAMPS = [
  { azimuth: -60, elevation: 0, intensity: 0.35, colour: "#9cc4ff" },
  { azimuth: 120, elevation: 25, intensity: 1, colour: "#ffb070" },
  { azimuth: 0, elevation: -40, intensity: 0.2, colour: "#ffffff" },
];

const $ = (selector) => document.querySelector(selector);
const session = await (await ask("session")).json();
const lamp = { azimuth: 35, elevation: 20, intensity: 1, colour: "#ffffff" };
const state = { mode: "lamps", lamps: [lamp], lamp, rotation: 0, view: [0, 0], layer: "image", playing: false };
const layers = [...new Set(["image", "photo", ...session.runs.flatMap((run) => run.layers)])];
const panels = session.runs.map((run) => new Panel(run, countFrame));
let settling;

/** Apply `changes` and redraw. `moving` says what is in motion, "light" or "view", and allows a draft. */
function update(changes = {}, moving = null) {
  Object.assign(state, changes);
  showControls();
  const scene = { photo: state.photo.id, box: state.photo.box, layer: shownLayer(), view: state.view, moving };
  if (state.mode === "map") scene.map = { id: state.map.id, rotation: state.rotation, exposure: state.exposure };
  else {
    const weights = ({ colour, intensity }) => linear(colour).map((value) => value * intensity);
    scene.lamps = state.lamps.map((each) => [each.azimuth, each.elevation, ...weights(each)]);
  }
  for (const panel of panels) panel.show(scene);
  clearTimeout(settling);
  if (moving) settling = setTimeout(settle, SETTLE_MS);
}

/** An exact picture under a map takes a while, so it waits until the pointer has let go. */
function settle() {
  if (state.mode === "map" && state.held) settling = setTimeout(settle, SETTLE_MS);
  else update();
}

const shownLayer = () => (state.original || state.marking ? "photo" : state.layer);
const signed = (value, digits = 0) => (Number(value.toFixed(digits)) + 0).toFixed(digits).replace("-", "−");
const degrees = (value) => `${signed(value)}°`;

function showControls() {
  const slide = (id, value, text) => {
    $(id).value = value;
    $(id).nextElementSibling.value = text;
  };
  const press = (parent, value) => {
    for (const button of $(parent).querySelectorAll("button")) button.ariaPressed = button.value === String(value);
  };
  const { lamp, lamps, map, mode, view } = state;
  document.body.dataset.mode = mode;
  press("#modes", mode);
  press("#layers", shownLayer());
  press("#photos", state.photo.id);
  press("#maps", map.id);
  slide("#intensity", lamp.intensity, signed(lamp.intensity, 2));
  slide("#rotation", state.rotation, degrees(state.rotation));
  Object.assign($("#exposure"), { min: map.exposure - 4, max: map.exposure + 4 });
  slide("#exposure", state.exposure, signed(state.exposure, 1));
  slide("#view-azimuth", view[0], degrees(view[0]));
  slide("#view-elevation", view[1], degrees(view[1]));
  $("#colour").value = lamp.colour;
  $("#add-lamp").disabled = lamps.length > SPARE_LAMPS.length;
  $("#remove-lamp").disabled = lamps.length === 1;
  $("#mark").ariaPressed = state.marking;
  $("#prompt").hidden = !state.marking;
  $("#play").ariaPressed = state.playing;
  const place = `azimuth ${degrees(lamp.azimuth)}, elevation ${degrees(lamp.elevation)}`;
  $("#angles").value = mode === "map" ? map.name : place;
  if (mode === "map") paintMap($("#sphere").getContext("2d"), map.pixels, state.rotation);
  else paintLamps($("#sphere").getContext("2d"), lamps, lamp);
}

function changeLamp(changes) {
  Object.assign(state.lamp, changes);
  update({}, "light");
}

function turnMap(by) {
  update({ rotation: wrap(state.rotation + by) }, "light");
}

// The status line: the first panel's rate while something moves, or that the server is at work.

let drawn = [];
let lastProgress = performance.now();

function countFrame(panel) {
  lastProgress = performance.now();
  if (panel === panels[0]) drawn.push(lastProgress);
}

setInterval(() => {
  const now = performance.now();
  drawn = drawn.filter((time) => now - time < 1000);
  if (!state.opening && !panels.some((panel) => panel.busy)) lastProgress = now;
  const rate = drawn.length > 3 ? `${drawn.length} pictures a second` : "";
  $("#status").textContent = now - lastProgress > 400 ? "Rendering…" : rate;
}, 200);

// Photos and maps.

function shelve(shelf, item, onClick) {
  const button = Object.assign(document.createElement("button"), { value: item.id, title: item.name });
  button.append(Object.assign(new Image(), { src: item.thumbnail, alt: item.name }));
  button.onclick = onClick;
  $(shelf).lastElementChild.before(button);
  return button;
}

/** A draft comes first under a map, so that the frames behind it are stored before anyone drags. */
function choose(changes) {
  update(changes, (changes.mode ?? state.mode) === "map" ? "light" : null);
}

const choosePhoto = (photo) => choose({ photo, marking: !photo.has_face && !photo.box });
const addPhoto = (photo) => shelve("#photos", photo, () => choosePhoto(photo));

async function addMap(map) {
  const button = shelve("#maps", map, () => choose({ mode: "map", map, exposure: map.exposure }));
  const image = button.firstElementChild;
  await image.decode();
  const pen = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
  pen.drawImage(image, 0, 0);
  map.pixels = pen.getImageData(0, 0, pen.canvas.width, pen.canvas.height);
  return button;
}

async function open(files, kind) {
  const complaints = [];
  state.opening = true;
  for (const file of files) {
    const isMap = kind ? kind === "maps" : /\.(hdr|exr)$/i.test(file.name);
    try {
      if (file.size > session.most_bytes) throw new Error(`${file.name} is over ${session.most_bytes / 1e6} MB. Shrink it.`);
      const answer = await ask(`${isMap ? "maps" : "photos"}?name=${encodeURIComponent(file.name)}`, file);
      (await (isMap ? addMap : addPhoto)(await answer.json())).click();
    } catch (error) {
      complaints.push(error.message);
    }
  }
  state.opening = false;
  $("#alert span").textContent = complaints.join(" ");
  $("#alert").hidden = !complaints.length;
}

for (const [input, kind] of [[$("#photo-file"), "photos"], [$("#map-file"), "maps"]]) {
  input.onchange = () => {
    open([...input.files], kind);
    input.value = "";
  };
}
$("#alert button").onclick = () => void ($("#alert").hidden = true);
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dropping", event.dataTransfer.types.includes("Files"));
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  open([...event.dataTransfer.files]);
};
document.onpaste = (event) => open([...event.clipboardData.files]);

// Dragging. The sphere has a handle for each lamp; a picture acts as a large sphere for the chosen one.

function dragLight(element, hasHandles) {
  const pointOf = (event) => {
    const box = element.getBoundingClientRect();
    const radius = Math.min(box.width, box.height) / 2;
    return [(event.x - box.x - box.width / 2) / radius, (box.y + box.height / 2 - event.y) / radius];
  };
  let last;
  const follow = (event) => {
    const point = pointOf(event);
    if (state.mode === "map") turnMap(120 * (point[0] - last[0]));
    else changeLamp(anglesAt(point));
    last = point;
  };
  element.onpointerdown = (event) => {
    if (event.button || (state.marking && !hasHandles)) return;
    last = pointOf(event);
    const isNear = (lamp) => Math.hypot(...placeOf(lamp).map((value, axis) => value - last[axis])) < 0.13;
    Object.assign(state, { playing: false, lamp: (hasHandles && state.lamps.find(isNear)) || state.lamp });
    element.setPointerCapture(event.pointerId);
    follow(event);
  };
  element.onpointermove = (event) => {
    if (element.hasPointerCapture(event.pointerId)) follow(event);
  };
}

function dragBox(panel) {
  const { figure, canvas } = panel;
  const between = ([x, y], [u, v]) => [Math.min(x, u), Math.min(y, v), Math.abs(x - u), Math.abs(y - v)];
  let start;
  canvas.addEventListener("pointerdown", (event) => {
    if (!state.marking || event.button) return;
    start = event;
    figure.setPointerCapture(event.pointerId);
  });
  figure.onpointermove = (event) => {
    if (!start) return;
    const [left, top, width, height] = between([start.x, start.y], [event.x, event.y]).map((value) => `${value}px`);
    Object.assign($("#box").style, { left, top, width, height });
    $("#box").hidden = false;
  };
  figure.onpointerup = figure.onpointercancel = (event) => {
    if (!start) return;
    const box = between(panel.pixelAt(start), panel.pixelAt(event)).map(Math.round);
    [start, $("#box").hidden] = [null, true];
    if (event.type === "pointercancel" || Math.min(box[2], box[3]) < 8) return;
    state.photo.box = box;
    choose({ marking: false });
  };
}

dragLight($("#sphere"), true);
for (const panel of panels) {
  dragLight(panel.canvas, false);
  dragBox(panel);
}
document.onpointerdown = () => void (state.held = true);
document.onpointerup = document.onpointercancel = () => void (state.held = false);

// Orbit: the map turns, or the chosen lamp circles the camera's axis.

let lastTick;

function orbit(now) {
  if (!state.playing) return;
  const step = Math.max(0, now - lastTick) / ORBIT_MS;
  lastTick = now;
  if (state.mode === "map") turnMap(360 * step);
  else {
    const [x, y, z] = direction(state.lamp);
    const [radius, turn] = [Math.max(0.5 * Math.abs(z), Math.hypot(x, y)), Math.atan2(y, x) + 2 * Math.PI * step];
    changeLamp(angles([radius * Math.cos(turn), radius * Math.sin(turn), z]));
  }
  requestAnimationFrame(orbit);
}

$("#play").onclick = () => {
  update({ playing: !state.playing }, "light");
  lastTick = performance.now();
  requestAnimationFrame(orbit);
};

// The other controls.

const onSlide = (id, act) => ($(id).oninput = (event) => act(event.target.valueAsNumber));
onSlide("#intensity", (intensity) => changeLamp({ intensity }));
onSlide("#rotation", (rotation) => update({ rotation }, "light"));
onSlide("#exposure", (exposure) => update({ exposure }, "light"));
onSlide("#view-azimuth", (azimuth) => update({ view: [azimuth, state.view[1]] }, "view"));
onSlide("#view-elevation", (elevation) => update({ view: [state.view[0], elevation] }, "view"));
$("#mark").onclick = () => (state.marking ? choosePhoto(state.photo) : update({ marking: true }));
$("#straight").onclick = () => update({ view: [0, 0] });
$("#colour").oninput = (event) => changeLamp({ colour: event.target.value });
$("#modes").onclick = (event) => choose({ mode: event.target.value ?? state.mode });
$("#layers").onclick = (event) => update({ layer: event.target.value ?? state.layer });
$("#add-lamp").onclick = () => {
  const lamp = { ...SPARE_LAMPS[state.lamps.length - 1] };
  update({ lamps: [...state.lamps, lamp], lamp });
};
$("#remove-lamp").onclick = () => {
  const lamps = state.lamps.filter((lamp) => lamp !== state.lamp);
  update({ lamps, lamp: lamps.at(-1) });
};

$("#sphere").onkeydown = (event) => {
  const step = { ArrowLeft: [-5, 0], ArrowRight: [5, 0], ArrowUp: [0, 5], ArrowDown: [0, -5] }[event.key];
  if (!step) return;
  event.preventDefault();
  const { azimuth, elevation } = state.lamp;
  if (state.mode === "map") turnMap(step[0]);
  else changeLamp({ azimuth: wrap(azimuth + step[0]), elevation: clamp(elevation + step[1], -90, 90) });
};
document.onkeydown = (event) => {
  const step = { "[": -1, "]": 1 }[event.key];
  if (step) update({ layer: layers.at((layers.indexOf(state.layer) + step) % layers.length) });
  if (event.key.toLowerCase() === "o" && !event.ctrlKey && !event.metaKey) update({ original: true });
};
document.onkeyup = window.onblur = () => {
  if (state.original) update({ original: false });
};

// Start.

for (const name of layers) {
  const textContent = { image: "relit", photo: "original" }[name] ?? name;
  $("#layers").append(Object.assign(document.createElement("button"), { value: name, textContent }));
}
$("#runs").append(...panels.map((panel) => panel.figure));
$("#runs").style.setProperty("--columns", panels.length <= 3 ? panels.length : Math.ceil(Math.sqrt(panels.length)));
$("#viewpoint").hidden = !session.runs.some((run) => run.has_views);
session.photos.forEach(addPhoto);
await Promise.all(session.maps.map(addMap));
Object.assign(state, { map: session.maps[0], exposure: session.maps[0].exposure });
choosePhoto(session.photos[0]);
