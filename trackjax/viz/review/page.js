// The page's state and keys.

const TOOL_HINTS = {
  choose: "Go to any frame, and click one or two objects to mend their tracks.",
  object: "Click on an object that should be tracked, or drag a box round it.",
  other: "Click on something that should not be tracked, or drag a box round it.",
};
const ACCENT = "#ffd24d";

// `moment` is the one that is open, `at` the last that was, and `cut` its frame for decisions.
// `chosen` holds a row of each chosen object.
const view = { moment: null, at: -1, cut: FIRST, chosen: [], tool: "choose", bare: false };
const player = new Player(() => showFrame());
const stage = new Stage(byId("picture"), {
  onClick(point, object, asSecond) {
    if (!player.shown) return;
    say("");
    player.pause();
    if (view.tool === "choose") choose(object, asSecond);
    else markClick(point);
  },
  onBox: (from, to) => player.shown && markBox(from, to),
});
const timeline = new Timeline(byId("timeline"), (frame, id) => {
  stopAt(frame);
  if (id) choose(rowFrom(identities.own(id), frame));
});

function showFrame() {
  const chosen = chosenIds();
  // A mother's daughters stand out with her.
  const stressed =
    view.moment?.reason === "division" ? [...chosen, ...namesOf(view.moment, identities)] : chosen;
  const asks = view.moment && view.tool === "choose";
  byId("question").textContent = asks ? questionOf(view.moment, identities) : TOOL_HINTS[view.tool];
  byId("play").textContent = player.playing ? "Pause" : "Play";
  showOffers();
  if (!player.shown) return;
  const { frame, rows, past } = player.shown;
  const objects = rows.map((row) => ({ ...row, id: identities.now(row) })).filter(({ id }) => id);
  const trailOf = (id) => ({
    id,
    points: past.filter((row) => identities.now(row) === id).map(({ x, y }) => [x, y]),
  });
  const drawn = {
    objects: objects.map((object) => ({ ...object, chosen: stressed.includes(object.id) })),
    trails: [...new Set(stressed)].map(trailOf),
    marks: marksIn(frame),
  };
  stage.show({
    image: player.image,
    ...(view.bare ? { objects: [], trails: [], marks: [] } : drawn),
  });
  timeline.point(frame, stressed);
  byId("shown").textContent = `Frame ${frame}`;
}

function showWork() {
  const verdicts = run.moments.map((moment) => verdictOn(moment, work.corrections));
  [...byId("moments").children].forEach((item, at) => {
    const moment = run.moments[at];
    const ids = new Set(moment.rows.map((row) => identities.now(row)).filter(Boolean));
    const names = moment.reason === "division" ? [...ids].slice(-1) : [...ids];
    const title = `${moment.reason} ${names.join(", ")}`;
    const state = verdicts[at] ?? String(moment.frame);
    if (item.textContent !== title + state) item.replaceChildren(title, element("span", {}, state));
    item.classList.toggle("decided", Boolean(verdicts[at]));
  });
  const more = run.found > verdicts.length ? `, the worst of ${run.found}` : "";
  const progress = [
    `${verdicts.filter(Boolean).length} of ${counted(verdicts.length, "moment")} decided${more}`,
  ];
  if (!same(work.corrections, APPLIED.corrections)) progress.push("not applied");
  if (work.marks.length) progress.push(counted(work.marks.length, "mark"));
  if (!isKept) progress.push("this browser keeps nothing, so save before you leave");
  byId("progress").textContent = progress.join(" · ");
  byId("next").hidden = true; // its command is for the work as it was
  timeline.show(identities.tracks, [
    ...run.moments.map(({ frame }, at) => ({ frame, colour: verdicts[at] ? "#5a606b" : ACCENT })),
    ...work.marks.map(({ frame, label }) => ({ frame, colour: MARK_COLOURS[label] })),
  ]);
  showDecisions();
  showMarks();
  showFrame();
}

function select(moment) {
  byId("moments").querySelector("[aria-selected=true]")?.setAttribute("aria-selected", false);
  view.moment = moment;
  player.loop = moment && [moment.from, moment.to];
}

async function openMoment(at) {
  if (!run.moments.length) return say("No moment of this run looks doubtful.");
  view.at = clamp(at, 0, run.moments.length - 1);
  const moment = run.moments[view.at];
  const item = byId("moments").children[view.at];
  select(moment);
  item.setAttribute("aria-selected", true);
  item.scrollIntoView({ block: "nearest" });
  Object.assign(view, { cut: moment.frame, chosen: [...moment.rows] });
  player.go(moment.from);
  player.play();
  useTool("choose");
  const ids = [moment.id, moment.other_id];
  const involved = ({ tracked }) =>
    ids.includes(tracked) ||
    (moment.reason === "division" && TRACKED.get(tracked)[0].parent === moment.other_id);
  const rows = (await rowsBetween(moment.from, moment.to)).filter(involved);
  if (view.moment === moment && rows.length) {
    const lengths = rows
      .map(({ width, height }) => Math.max(width, height))
      .sort((one, other) => one - other);
    stage.frameAround(
      rows.map(({ x, y }) => [x, y]),
      lengths[lengths.length >> 1],
    );
  }
}

function openUndecided() {
  const order = run.moments.map((_, count) => (view.at + 1 + count) % run.moments.length);
  const at = order.find((each) => !verdictOn(run.moments[each], work.corrections));
  if (at === undefined) say("Every moment is decided. W saves the corrections.");
  else openMoment(at);
}

// Stops at a frame, from which decisions then hold. One that is far from the open moment closes it.
function stopAt(wanted) {
  const frame = nearestFrame(wanted);
  if (view.moment && (frame < view.moment.from || frame > view.moment.to)) select(null);
  view.cut = frame;
  player.pause();
  player.go(frame);
  showFrame();
}

// The first step in a moment that is playing goes to its own frame.
function step(count) {
  stopAt(player.playing && view.moment ? view.cut : player.wanted + count * STEP);
}

// A frame that is asked for by its number is shown whole, with nothing chosen.
function jumpTo(frame) {
  select(null);
  view.chosen = [];
  stopAt(frame);
  stage.frameAll();
  const range = `${FIRST} to ${LAST}${STEP > 1 ? ` in steps of ${STEP}` : ""}`;
  say(
    frame === nearestFrame(frame)
      ? ""
      : `The run has frames ${range}, so this is frame ${nearestFrame(frame)}.`,
  );
}

function useTool(tool) {
  if (tool !== "choose" && !run.learns)
    return say("This run's preset learns nothing, so it takes no marks.");
  const marking = tool !== "choose";
  view.tool = tool;
  stage.drawsBoxes = marking;
  byId("mending").hidden = marking;
  byId("marking").hidden = !marking;
  byId("save").lastChild.textContent = marking ? "Save the marks" : "Save the corrections";
  for (const button of byId("tools").children)
    button.setAttribute("aria-pressed", button.dataset.tool === tool);
  if (marking) {
    select(null);
    view.chosen = [];
    player.pause();
    showExamples();
  }
  showFrame();
}

function playOrPause() {
  if (player.playing) player.pause();
  else player.play();
  showFrame();
}

function dismiss() {
  if (byId("next").hidden) choose(null);
  byId("next").hidden = true;
}

const KEYS = {
  ArrowDown: () => openMoment(view.at + 1),
  ArrowUp: () => openMoment(view.at - 1),
  PageDown: () => openMoment(view.at + 20),
  PageUp: () => openMoment(view.at - 20),
  Home: () => openMoment(0),
  End: () => openMoment(Infinity),
  n: openUndecided,
  ArrowRight: (far) => step(far ? 10 : 1),
  ArrowLeft: (far) => step(far ? -10 : -1),
  " ": playOrPause,
  c: () => stopAt(player.shown?.frame ?? FIRST),
  g: () => byId("goto").focus(),
  "+": () => stage.zoomBy(1.5),
  "=": () => stage.zoomBy(1.5),
  "-": () => stage.zoomBy(1 / 1.5),
  0: () => stage.frameAll(),
  h: () => {
    view.bare = !view.bare;
    showFrame();
  },
  1: () => chooseAnother(0),
  2: () => chooseAnother(1),
  Escape: dismiss,
  t: () => useTool("choose"),
  m: () => useTool("object"),
  o: () => useTool("other"),
  u: () => (view.tool === "choose" ? undo() : removeMark()),
  r: restore,
  l: () => byId("file").click(),
  w: save,
};

function press(key, shifted = false) {
  const decides = view.tool === "choose" && MENDING_KEYS.includes(key);
  const act = decides ? () => decide(key) : KEYS[key];
  if (act) {
    say("");
    act(shifted);
  }
  return Boolean(act);
}

function listen() {
  addEventListener("keydown", (event) => {
    if (event.target.matches("input")) return;
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const meant = event.ctrlKey || event.metaKey ? { s: "w", z: "u" }[key] : key;
    const held = event.repeat && !key.startsWith("Arrow");
    if (!event.altKey && !held && press(meant, event.shiftKey)) event.preventDefault();
  });
  addEventListener("click", ({ target, detail }) => {
    const button = target.closest("[data-key]");
    const repeats = detail > 1 && !button?.closest("#controls");
    if (button && !repeats) press(button.dataset.key);
  });
  byId("goto").onkeydown = ({ key, target }) => {
    if (key !== "Enter" && key !== "Escape") return;
    if (key === "Enter" && /^\d+$/.test(target.value.trim())) jumpTo(Number(target.value));
    else if (key === "Enter") say("Give a frame's number, as tracks.csv has it.");
    target.value = "";
    target.blur();
  };
  // The same page may be open in another tab.
  addEventListener("storage", ({ key }) => {
    if (key !== STORE) return;
    resume();
    showWork();
  });
  addEventListener("beforeunload", (event) => isKept || event.preventDefault());
}

function showDoubts() {
  byId("doubts").hidden = !run.doubts.length;
  for (const [sentence, frames] of run.doubts) {
    const link = (frame) =>
      element(
        "a",
        {
          href: "#",
          onclick(event) {
            event.preventDefault();
            jumpTo(frame);
          },
        },
        frame,
      );
    const links = frames.flatMap((frame, at) => [
      at ? ", " : ` See frame${frames.length > 1 ? "s" : ""} `,
      link(frame),
    ]);
    byId("doubts").append(element("p", {}, sentence, ...links, frames.length ? "." : ""));
  }
}

function start() {
  document.title = `Review of ${run.name}`;
  byId("name").textContent = run.name;
  byId("goto").placeholder = `≤ ${LAST}`;
  byId("moments").append(
    ...run.moments.map((_, at) => element("li", { role: "option", onclick: () => openMoment(at) })),
  );
  for (const key of MENDING_KEYS) {
    const button = element("button", {}, element("kbd", {}, key.toUpperCase()), "");
    button.dataset.key = key;
    byId("actions").append(button);
  }
  const resumed = resume();
  showDoubts();
  prepareSaving();
  listen();
  showWork();
  useTool(TRACKED.size || !run.learns ? "choose" : "object");
  const undecided = run.moments.findIndex((moment) => !verdictOn(moment, work.corrections));
  if (undecided >= 0) openMoment(undecided);
  else player.go(FIRST);
  say(
    resumed ||
      (TRACKED.size
        ? ""
        : "This run found nothing. Mark about three objects, in any frames, and save."),
  );
  player.film.ready.then(() => player.film.failed && say(NO_VIDEO));
}

start();
