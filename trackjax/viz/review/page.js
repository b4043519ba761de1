// The page's state and keys. Text enters the page only through textContent.

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("data").textContent);
const identities = new Identities(run.stretches, run.step, run.corrections);
const FRAME_MS = 160;
const QUESTIONS = {
  contact: (a, b) => `Does each of ${a} and ${b} stay on its own object?`,
  jump: (a) => `Is ${a} the same object after it jumps?`,
  break: (a, b) => a === b ? `Is ${a} one object?` : `Is ${b} the object that ${a} was?`,
  brief: (a) => `${a} lasts only a few frames. Is it an object?`,
  appears: (a) => `${a} begins here. Is it a new object?`,
  vanishes: (a) => `${a} ends here. Is its object gone?`,
  division: (a, b) => `Is ${a} a daughter of ${b}?`,
};
// `chosen` holds two of the tracker's identities, and `cut` the frame from which a decision holds.
const view = { at: 0, index: 0, cut: 0, chosen: [], images: [], playing: true, marks: true };
let saved = asCsv();

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const moment = () => run.moments[view.at];
const say = (text) => { byId("message").textContent = text; };

// The identity that one of the tracker's has now, in its nearest frame of the clip to the cut.
function current(tracked, clip = moment(), cut = view.cut) {
  const frames = clip.frames.filter((_, at) => clip.boxes[at].some(([id]) => id === tracked));
  return identities.now(tracked, frames.find((frame) => frame >= cut) ?? frames.at(-1) ?? cut);
}

function describe({ frame, id, other_id: other, action }) {
  const second = other || "…";
  return {
    accept: "Accept as it is",
    swap: `Swap ${id} and ${second} from frame ${frame}`,
    join: other ? `Join ${other} to ${id}` : `Join ${id} and …`,
    split: `Split ${id} at frame ${frame}`,
    delete: `Delete ${id} from frame ${frame}`,
    parent: `Make ${second} the parent of ${id}`,
  }[action];
}

// The correction that each key would make.
function offers() {
  const [one, other] = view.chosen.map((tracked) => current(tracked)), frame = view.cut;
  const begins = (id) => identities.life(id)?.first ?? Infinity;
  const [older, younger] = begins(other) < begins(one) ? [other, one] : [one, other];
  const start = (id) => Number.isFinite(begins(id)) ? begins(id) : frame;
  const make = (action, frame, id, other_id = 0) => ({ frame, id, other_id, action });
  return {
    a: make("accept", moment().frame, one, other === one ? 0 : other),
    s: make("swap", frame, one, other),
    j: make("join", start(younger), older, younger),
    d: make("delete", start(one), one),
    e: make("delete", frame, one),
    x: make("split", frame, one, identities.unused()),
    ...(run.divides && { p: make("parent", start(younger || older), younger || older, younger && older) }),
  };
}

function draw() {
  const chosen = view.chosen.map((tracked) => current(tracked));
  drawFrame(byId("clip"), moment(), view.images[view.index], view.index, (tracked, frame) => {
    const id = identities.now(tracked, frame), colour = run.colours[id] ?? "white";
    return view.marks && id ? { name: String(id), colour, chosen: chosen.includes(id) } : null;
  });
  [...byId("frames").children].forEach((button, index) => {
    button.classList.toggle("shown", index === view.index);
    button.classList.toggle("after", moment().frames[index] >= view.cut);
  });
}

function showChoices() {
  const names = [moment().id, moment().other_id].map((id) => current(id) || "a deleted track");
  byId("question").textContent = QUESTIONS[moment().reason](...names);
  byId("actions").replaceChildren(...Object.entries(offers()).map(([key, correction]) => {
    const text = key === "d" ? `Delete all of ${correction.id}` : describe(correction);
    const button = element("button", element("kbd", key.toUpperCase()), ` ${text}`);
    button.dataset.key = key;
    button.classList.toggle("impossible", Boolean(identities.fault(correction)));
    return button;
  }));
  draw();
}

function showDecisions() {
  const decisions = run.moments.map((each) => identities.decision(each));
  [...byId("moments").children].forEach((item, at) => {
    const each = run.moments[at], ids = [each.id, each.other_id].map((id) => current(id, each, each.frame));
    const names = [...new Set(ids.filter(Boolean))].join(", ");
    const title = `${each.reason} ${names}`, state = decisions[at] ?? `frame ${each.frame}`;
    if (item.textContent !== title + state) item.replaceChildren(title, element("span", state));
    item.classList.toggle("decided", Boolean(decisions[at]));
  });
  const more = run.found > decisions.length ? `, the worst of ${run.found}` : "";
  const decided = `${decisions.filter(Boolean).length} of ${decisions.length} moments decided${more}`;
  byId("progress").textContent = decided + (asCsv() === saved ? "" : " · not saved");
  const changes = identities.corrections.filter(({ action }) => action !== "accept").reverse();
  byId("corrections").replaceChildren(...changes.map((each) => element("li", describe(each))));
}

function goTo(at) {
  const items = byId("moments").children;
  items[view.at].setAttribute("aria-selected", false);
  view.at = Math.max(0, Math.min(at, items.length - 1));
  items[view.at].setAttribute("aria-selected", true);
  items[view.at].scrollIntoView({ block: "nearest" });
  const { id, other_id: other, frame, frames, images } = moment();
  const onload = ({ target }) => target === view.images[view.index] && draw();
  const load = (data) => Object.assign(new Image(), { onload, src: `data:image/jpeg;base64,${data}` });
  Object.assign(view, { index: 0, cut: frame, chosen: [id, other], images: images.map(load), playing: true });
  byId("frames").replaceChildren(...frames.map((number, index) =>
    Object.assign(element("button", String(number)), { tabIndex: -1, onclick: () => stopAt(index) })));
  showChoices();
}

// A frame that the user steps to becomes the one from which a decision holds.
function stopAt(index) {
  view.index = Math.max(0, Math.min(index, view.images.length - 1));
  Object.assign(view, { playing: false, cut: moment().frames[view.index] });
  showChoices();
}

function step(by) {
  stopAt(view.playing ? moment().frames.indexOf(view.cut) : view.index + by);
}

function chooseAnother(which) {
  const present = new Set(moment().boxes.flat().map(([id]) => id));
  const ids = [...present].filter((id) => current(id)).sort((a, b) => a - b);
  const next = ids.find((id) => id > view.chosen[which] && (!which || id !== view.chosen[0]));
  const chosen = next ?? ids.find((id) => !which || id !== view.chosen[0]) ?? view.chosen[which];
  if (chosen === view.chosen[1 - which]) view.chosen[1 - which] = view.chosen[which];
  view.chosen[which] = chosen;
  showChoices();
}

// After a change the clip plays on, so that the user sees what it did.
function decide(correction) {
  const fault = identities.fault(correction), accepts = correction.action === "accept";
  if (fault && !accepts) return say(fault);
  if (!accepts || !(fault || identities.decision(moment()))) identities.add(correction);
  showDecisions();
  if (accepts) return goTo(view.at + 1);
  say(`${describe(correction)}: done. U undoes it, and ↓ goes on.`);
  view.playing = true;
  showChoices();
}

function undo() {
  const undone = identities.undo();
  showDecisions();
  showChoices();
  say(undone ? `Undone: ${describe(undone)}.` : "There is nothing to undo.");
}

function asCsv() {
  const line = ({ frame, id, other_id: other, action }) => [frame, id, other || "", action, run.id];
  return [run.header, ...identities.corrections.map(line), ""].join("\n");
}

function save() {
  const href = URL.createObjectURL(new Blob([saved = asCsv()], { type: "text/csv" }));
  Object.assign(element("a"), { href, download: "corrections.csv" }).click();
  showDecisions();
  say(`Saved with your downloads. Now run: trackjax correct ${run.folder} corrections.csv`);
}

const KEYS = {
  ArrowDown: () => goTo(view.at + 1),
  ArrowUp: () => goTo(view.at - 1),
  PageDown: () => goTo(view.at + 20),
  PageUp: () => goTo(view.at - 20),
  Home: () => goTo(0),
  End: () => goTo(Infinity),
  ArrowRight: () => step(1),
  ArrowLeft: () => step(-1),
  " ": () => view.playing ? stopAt(view.index) : (view.playing = true),
  h: () => { view.marks = !view.marks; draw(); },
  1: () => chooseAnother(0),
  2: () => chooseAnother(1),
  u: undo,
  w: save,
};

function press(key) {
  const offer = offers()[key], act = KEYS[key] ?? (offer && (() => decide(offer)));
  if (act) {
    say("");
    act();
  }
  return Boolean(act);
}

function start() {
  document.title = `Review of ${run.name}`;
  byId("name").textContent = run.name;
  byId("moments").append(...run.moments.map((_, at) =>
    Object.assign(element("li"), { role: "option", onclick: () => goTo(at) })));
  showDecisions();
  if (!run.moments.length) return say("Nothing in this run looks doubtful.");
  goTo(0);
  addEventListener("keydown", (event) => {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const command = event.ctrlKey || event.metaKey, meant = command ? { s: "w", z: "u" }[key] : key;
    const held = event.repeat && !key.startsWith("Arrow");
    if (!event.altKey && !held && press(meant)) event.preventDefault();
  });
  addEventListener("click", ({ target }) => press(target.closest("[data-key]")?.dataset.key));
  addEventListener("beforeunload", (event) => asCsv() === saved || event.preventDefault());
  setInterval(() => {
    if (!view.playing) return;
    view.index = (view.index + 1) % view.images.length;
    draw();
  }, FRAME_MS);
}

start();
