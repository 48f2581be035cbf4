// Small helpers for the page's elements.

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => document.querySelectorAll(selector);

/** Give `parent` one child for each item. Children are reused, so that the keyboard's focus stays where it is. */
export function list(parent, tag, items, draw) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  while (parent.children.length < items.length) parent.append(document.createElement(tag));
  items.forEach((item, index) => draw(parent.children[index], item, index));
}

/** Assign only what differs. A drag redraws the controls at each step, and few of them change. */
export function set(element, properties) {
  for (const [name, value] of Object.entries(properties)) {
    if (String(element[name]) !== String(value)) element[name] = value;
  }
}

/** Show which of a group's buttons has this value. */
export function press(selector, value) {
  for (const button of $(selector).children) set(button, { ariaPressed: button.value === String(value) });
}

/** Call `act` with the value of whichever of a group's buttons is pressed. */
export function onPress(selector, act) {
  $(selector).onclick = ({ target }) => {
    const button = target.closest("button");
    if (button) act(button.value);
  };
}

export function slide(selector, value, text) {
  set($(selector), { value, ariaValueText: text });
  set($(selector).nextElementSibling, { textContent: text });
}

export function onSlide(selector, act) {
  $(selector).oninput = ({ target }) => act(target.valueAsNumber);
}

export const signed = (value, digits = 0) => (Number(value.toFixed(digits)) + 0).toFixed(digits).replace("-", "−");
export const degrees = (value) => `${signed(value)}°`;
