// The page's entry, with the controls that need no file of their own. Each part draws itself from the state.

import "./pictures.js";
import "./shelves.js";
import "./light.js";
import "./faces.js";
import { $, $$, degrees, onPress, onSlide, press, set, slide } from "./dom.js";
import { change, facesOf, obstacle, onChange, photo, session, state } from "./state.js";

onChange(() => {
  const { strength, backdrop, view, notice } = state;
  slide("#strength", strength, `${strength}%`);
  set($("#auto-correct"), { checked: state.autoCorrect });
  const usual = facesOf(photo()).chosen === null ? "relight" : "keep"; // whoever is left out keeps the room's light
  press("#backgrounds", backdrop === "auto" ? usual : backdrop);
  set($("#backgrounds [value=map]"), { disabled: state.mode !== "map" });
  slide("#view-azimuth", view[0], degrees(view[0]));
  slide("#view-elevation", view[1], degrees(view[1]));
  set($("#notice"), { hidden: !notice, className: notice?.kind ?? "" });
  set($("#notice p"), { textContent: notice?.text ?? "" });
  set($("#prompt"), { hidden: !obstacle() });
  set($("#prompt p"), { textContent: obstacle() ?? "" });
});

onSlide("#strength", (strength) => change({ strength }, "light"));
$("#auto-correct").onchange = ({ target }) => change({ autoCorrect: target.checked });
$("#auto-correct").parentElement.hidden = !session.runs.some((run) => run.can_correct);
onPress("#backgrounds", (backdrop) => change({ backdrop }));
onSlide("#view-azimuth", (azimuth) => change({ view: [azimuth, state.view[1]] }, "view"));
onSlide("#view-elevation", (elevation) => change({ view: [state.view[0], elevation] }, "view"));
$("#straight").onclick = () => change({ view: [0, 0] });
$("#viewpoint").hidden = !session.runs.some((run) => run.has_views);

// A neighbour takes the place of what is removed, so a double click or a held key would remove that too.
for (const button of $$(".remove")) {
  button.addEventListener("click", (event) => event.detail > 1 && event.stopImmediatePropagation(), { capture: true });
  button.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
}

// Good news goes with the user's next step. An error stays until it is dismissed, or another message replaces it.
const dismiss = () => change({ notice: null });
$("#notice button").onclick = dismiss;
addEventListener("pointerdown", ({ target }) => state.notice?.kind === "done" && !$("#notice").contains(target) && dismiss());
addEventListener("keydown", ({ key }) => (key === "Escape" || state.notice?.kind === "done") && dismiss());

change();
