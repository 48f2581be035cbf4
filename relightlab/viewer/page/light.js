// The light's controls: the sphere, dragging on a picture, the lamps, and orbiting.

import { $, $$, degrees, list, onPress, onSlide, press, set, signed, slide } from "./dom.js";
import { panels } from "./pictures.js";
import { BALL, angles, anglesAt, clamp, direction, paintLamps, paintMap, placeOf, wrap } from "./sphere.js";
import { canMoveLight, change, map, onChange, photo, relitFaces, shownLayer, state } from "./state.js";

const ORBIT_MS = 6000;
const REDRAW_MS = 33;
const SLOP = 8; // pixels that a finger moves before it shows which way it is going
const CLEAR = 0.35; // radii of the sphere between a new lamp and every other
/** There are more of these than lamps, and they are far apart, so that one is always clear. */
const SPARE_LAMPS = [
  { azimuth: -60, elevation: 0, intensity: 0.35, colour: "#9cc4ff" },
  { azimuth: 120, elevation: 25, intensity: 1, colour: "#ffb070" },
  { azimuth: 0, elevation: -50, intensity: 0.2, colour: "#ffffff" },
  { azimuth: -15, elevation: 60, intensity: 0.5, colour: "#ffffff" },
];

const apart = ([x, y], [u, v]) => Math.hypot(x - u, y - v);

let redrawing;

// While the light moves, the controls follow at about the pictures' rate, which leaves the processor to those.
onChange((moving) => {
  if (moving) redrawing ??= setTimeout(drawControls, REDRAW_MS);
  else drawControls();
});

function drawControls() {
  clearTimeout(redrawing);
  redrawing = null;
  const { mode, lamps, rotation, exposure } = state;
  const lamp = lamps[state.lamp];
  press("#modes", mode);
  for (const part of $$("[data-modes]")) set(part, { hidden: !part.dataset.modes.split(" ").includes(mode) });
  document.body.classList.toggle("movable", canMoveLight());
  list($("#lamps"), "button", lamps, (button, _, index) => {
    set(button, { value: index, textContent: index + 1, ariaLabel: `Light ${index + 1}` });
  });
  press("#lamps", state.lamp);
  list($("#handles"), "div", mode === "lamps" ? lamps : [], (handle, own, index) => {
    const [x, y] = placeOf(own);
    set(handle, { textContent: index + 1, className: index === state.lamp ? "chosen" : "" });
    Object.assign(handle.style, { left: `${50 + 50 * x}%`, top: `${50 - 50 * y}%` });
  });
  slide("#intensity", lamp.intensity, signed(lamp.intensity, 2));
  slide("#rotation", Math.round(rotation), degrees(rotation));
  slide("#exposure", exposure, signed(exposure, 1));
  set($("#colour"), { value: lamp.colour });
  set($("#add-lamp"), { disabled: lamps.length === SPARE_LAMPS.length });
  set($("#remove-lamp"), { disabled: lamps.length === 1 });
  set($("#orbit"), { ariaPressed: state.orbiting, disabled: !canMoveLight() });
  set($("#ring"), { textContent: mode === "map" ? "drag to turn" : "behind the head" });
  const place = `azimuth ${degrees(lamp.azimuth)}, elevation ${degrees(lamp.elevation)}`;
  set($("#angles"), { value: mode === "map" ? (map()?.name ?? "") : place });
  paintSphere();
}

/** By a map's id, the pixels of its thumbnail: null until they are decoded. */
const mapPixels = new Map();

function paintSphere() {
  const pen = $("#sphere canvas").getContext("2d");
  if (state.mode === "lamps") paintLamps(pen, state.lamps);
  else if (mapPixels.get(state.map)) paintMap(pen, mapPixels.get(state.map), state.rotation);
  else {
    paintLamps(pen, []);
    if (map() && !mapPixels.has(state.map)) decode(map()).then(paintSphere);
  }
}

async function decode({ id, thumbnail }) {
  mapPixels.set(id, null);
  const image = Object.assign(new Image(), { src: thumbnail });
  await image.decode();
  const pen = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
  pen.drawImage(image, 0, 0);
  mapPixels.set(id, pen.getImageData(0, 0, pen.canvas.width, pen.canvas.height));
}

function changeLamp(changes) {
  change({ lamps: state.lamps.with(state.lamp, { ...state.lamps[state.lamp], ...changes }) }, "light");
}

function turnMap(by) {
  change({ rotation: wrap(state.rotation + by) }, "light");
}

/**
 * Let the pointer move the light on `element`, where `pointOf` gives an event's place on the sphere.
 * A finger that is not on a lamp may be about to scroll, so it acts only once it goes sideways or taps.
 */
function dragLight(element, pointOf) {
  let drag;
  const follow = (event) => {
    if (state.orbiting) change({ orbiting: false });
    if (state.mode === "map") turnMap((240 * (event.x - drag.x)) / Math.min(element.clientWidth, element.clientHeight));
    else changeLamp(anglesAt(pointOf(event).map((value, axis) => value + drag.offset[axis])));
    Object.assign(drag, { x: event.x, isSure: true });
  };
  element.addEventListener("pointerdown", (event) => {
    if (event.button || !event.isPrimary || !canMoveLight()) return;
    drag = { id: event.pointerId, x: event.x, y: event.y, offset: [0, 0], isSure: false };
    const lamp = [...$("#handles").children].indexOf(event.target);
    element.setPointerCapture(event.pointerId);
    if (lamp >= 0) {
      const offset = placeOf(state.lamps[lamp]).map((value, axis) => value - pointOf(event)[axis]);
      Object.assign(drag, { offset, isSure: true });
      change({ lamp, orbiting: false });
    } else if (event.pointerType === "mouse") follow(event);
  });
  element.addEventListener("pointermove", (event) => {
    if (drag?.id !== event.pointerId) return;
    if (drag.isSure || Math.abs(event.x - drag.x) > Math.max(SLOP, Math.abs(event.y - drag.y))) follow(event);
  });
  element.addEventListener("pointerup", (event) => {
    if (drag?.id === event.pointerId && !drag.isSure && apart([event.x, event.y], [drag.x, drag.y]) < SLOP) follow(event);
  });
  element.addEventListener("lostpointercapture", ({ target }) => target === element && (drag = null));
}

dragLight($("#sphere"), ({ x, y }) => {
  const box = $("#sphere").getBoundingClientRect();
  return [(2 * (x - box.x)) / box.width - 1, 1 - (2 * (y - box.y)) / box.height];
});

// On a picture the lamp is frontal over the faces, and at right angles to them at the edges, never behind.
for (const panel of panels) {
  dragLight(panel.frame, (event) => {
    const isWhole = ["image", "photo"].includes(shownLayer());
    const { width, height } = isWhole ? photo() : panel.canvas;
    const boxes = isWhole ? relitFaces(photo()) : [[0, 0, width, height]];
    const [x, y] = panel.pixelAt(event, { width, height }).map((value, axis) => {
      const middle = boxes.reduce((sum, box) => sum + box[axis] + box[axis + 2] / 2, 0) / boxes.length;
      const room = value < middle ? middle : [width, height][axis] - middle;
      return (value - middle) / Math.max(room, 1);
    });
    const scale = BALL / Math.max(1.001, 1.001 * Math.hypot(x, y));
    return [x * scale, -y * scale];
  });
}

$("#sphere").onkeydown = (event) => {
  const step = { ArrowLeft: [-5, 0], ArrowRight: [5, 0], ArrowUp: [0, 5], ArrowDown: [0, -5] }[event.key];
  if (!step) return;
  event.preventDefault();
  const { azimuth, elevation } = state.lamps[state.lamp];
  if (state.mode === "map") turnMap(step[0]);
  else changeLamp({ azimuth: wrap(azimuth + step[0]), elevation: clamp(elevation + step[1], -90, 90) });
};
addEventListener("keydown", ({ key, ctrlKey, metaKey, altKey }) => {
  if (state.mode === "lamps" && state.lamps[key - 1] && !(ctrlKey || metaKey || altKey)) change({ lamp: key - 1 });
});

let nextTick;

/** The map turns, or the chosen lamp circles the camera's axis. */
function orbit(before, now) {
  if (!state.orbiting) return;
  const step = Math.max(0, now - before) / ORBIT_MS;
  if (state.mode === "map") turnMap(360 * step);
  else {
    const [x, y, z] = direction(state.lamps[state.lamp]);
    const [radius, turn] = [Math.max(0.5 * Math.abs(z), Math.hypot(x, y)), Math.atan2(y, x) + 2 * Math.PI * step];
    changeLamp(angles([radius * Math.cos(turn), radius * Math.sin(turn), z]));
  }
  nextTick = requestAnimationFrame((next) => orbit(now, next));
}

$("#orbit").onclick = () => {
  cancelAnimationFrame(nextTick);
  change({ orbiting: !state.orbiting });
  orbit(performance.now(), performance.now());
};

$("#add-lamp").onclick = () => {
  const room = (spare) => Math.min(CLEAR, ...state.lamps.map((lamp) => apart(placeOf(lamp), placeOf(spare))));
  const spare = SPARE_LAMPS.reduce((best, next) => (room(next) > room(best) ? next : best));
  change({ lamps: [...state.lamps, spare], lamp: state.lamps.length });
};
$("#remove-lamp").onclick = () => change({ lamps: state.lamps.toSpliced(state.lamp, 1), lamp: Math.max(0, state.lamp - 1) });
$("#colour").oninput = ({ target }) => changeLamp({ colour: target.value });
onPress("#modes", (mode) => change({ mode }));
onPress("#lamps", (lamp) => change({ lamp: Number(lamp) }));
onSlide("#intensity", (intensity) => changeLamp({ intensity }));
onSlide("#rotation", (rotation) => change({ rotation }, "light"));
onSlide("#exposure", (exposure) => change({ exposure }, "light"));
