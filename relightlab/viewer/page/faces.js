// Which faces are relit: choosing among them, and marking one with the pointer or the keyboard.

import { $, list, onPress, press, set } from "./dom.js";
import { panels } from "./pictures.js";
import { clamp } from "./sphere.js";
import { change, facesOf, isMarking, onChange, photo, shownLayer, state } from "./state.js";

const centre = ([left, top, width, height]) => [left + width / 2, top + height / 2];
const holds = ([left, top, width, height], [x, y]) => x > left && x < left + width && y > top && y < top + height;
const between = ([x, y], [u, v]) => [Math.min(x, u), Math.min(y, v), Math.abs(x - u), Math.abs(y - v)];

onChange((moving) => {
  if (moving) return;
  const { boxes, chosen } = facesOf(photo());
  const choices = boxes.length > 1 ? [null, ...boxes.keys()] : [];
  list($("#faces"), "button", choices, (button, index) => {
    const [textContent, ariaLabel] = index === null ? ["All", "All faces"] : [index + 1, `Face ${index + 1}`];
    set(button, { value: String(index), textContent, ariaLabel });
  });
  press("#faces", chosen);
  set($("#mark"), { ariaPressed: Boolean(state.marking), disabled: !photo() });
  set($("#remove-face"), { disabled: chosen === null, hidden: boxes.length < 2 });
  set($("#face-count"), { textContent: ["No face", "1 face"][boxes.length] ?? `${boxes.length} faces` });
  $("#accept-mark").hidden = $("#cancel-mark").hidden = !state.marking;
  document.body.classList.toggle("marking", isMarking());
  document.body.classList.toggle("whole", ["image", "photo"].includes(shownLayer()));
  if (photo()) for (const panel of panels) drawOutlines(panel.outlines, boxes);
});

function drawOutlines(svg, boxes) {
  const shape = (tag, attributes, textContent = "") => {
    const element = document.createElementNS(svg.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return Object.assign(element, { textContent });
  };
  const outline = ([x, y, width, height], kind) => shape("rect", { x, y, width, height, class: kind });
  const number = ([x, y, side], index) => shape("text", { x: x + 0.05 * side, y: y + 0.2 * side, "font-size": side / 5 }, index + 1);
  svg.setAttribute("viewBox", `0 0 ${photo().width} ${photo().height}`);
  svg.replaceChildren(...boxes.map((box) => outline(box, "face")), ...(boxes.length > 1 ? boxes.map(number) : []));
  if (state.marking) svg.append(outline(state.marking, "draft"));
}

function changeFaces(boxes, chosen) {
  change({ faces: { ...state.faces, [state.photo]: { boxes, chosen } }, marking: null });
}

/** The box takes the place of the faces that it lies on. Faces count from the left. */
function accept() {
  const box = state.marking.map(Math.round);
  if (Math.min(box[2], box[3]) < photo().smallest_box) return propose();
  const { boxes, chosen } = facesOf(photo());
  const others = boxes.filter((other) => !holds(box, centre(other)) && !holds(other, centre(box)));
  const all = [...others, box].sort((one, other) => centre(one)[0] - centre(other)[0]);
  changeFaces(all, chosen === null || all.length === 1 ? null : all.indexOf(box));
}

/** A box for the keyboard to start from. */
function propose() {
  const { width, height } = photo();
  const { boxes, chosen } = facesOf(photo());
  const side = Math.min(width, height) / 3;
  const own = boxes.length === 1 ? boxes[0] : boxes[chosen];
  change({ marking: own?.slice(0, 4) ?? [(width - side) / 2, (height - side) / 2, side, side] });
}

function nudge([across, down, growth]) {
  const { width, height, smallest_box } = photo();
  const [x, y] = centre(state.marking);
  const side = clamp(Math.max(...state.marking.slice(2)) * 1.08 ** growth, smallest_box, Math.min(width, height));
  const step = side / 10;
  change({ marking: [clamp(x + across * step, 1, width - 1) - side / 2, clamp(y + down * step, 1, height - 1) - side / 2, side, side] });
}

function cancel() {
  change({ marking: null });
}

for (const panel of panels) {
  const pointOf = (event) => {
    const [x, y] = panel.pixelAt(event, photo());
    return [clamp(x, 0, photo().width), clamp(y, 0, photo().height)];
  };
  let start;
  panel.frame.addEventListener("pointerdown", (event) => {
    start = isMarking() && !event.button && event.isPrimary ? pointOf(event) : null;
    if (!start) return;
    panel.frame.setPointerCapture(event.pointerId);
    change({ marking: between(start, start) });
  });
  panel.frame.addEventListener("pointermove", (event) => {
    if (start && state.marking && event.isPrimary) change({ marking: between(start, pointOf(event)) });
  });
  for (const [type, end] of [["pointerup", accept], ["pointercancel", propose]]) {
    panel.frame.addEventListener(type, () => {
      if (start && state.marking) end();
      start = null;
    });
  }
}

const NUDGES = {
  ArrowLeft: [-1, 0, 0],
  ArrowRight: [1, 0, 0],
  ArrowUp: [0, -1, 0],
  ArrowDown: [0, 1, 0],
  "+": [0, 0, 1],
  "=": [0, 0, 1],
  "-": [0, 0, -1],
};

// While a box is being placed, these keys are its own, wherever the focus is.
addEventListener(
  "keydown",
  (event) => {
    if (!state.marking || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Escape") cancel();
    else if (event.key === "Enter" && event.target !== $("#cancel-mark")) accept();
    else if (event.key in NUDGES) nudge(NUDGES[event.key]);
    else return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

$("#mark").onclick = () => (state.marking ? cancel() : propose());
$("#accept-mark").onclick = accept;
$("#cancel-mark").onclick = cancel;
$("#remove-face").onclick = () => {
  const { boxes, chosen } = facesOf(photo());
  changeFaces(boxes.toSpliced(chosen, 1), null);
};
onPress("#faces", (chosen) => changeFaces(facesOf(photo()).boxes, JSON.parse(chosen)));
