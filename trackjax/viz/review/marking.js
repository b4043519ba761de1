// Marking missed objects, false ones and learned examples, for `track --marks`.

const THUMBNAIL = 64;
const EXAMPLES = [...new Set(run.examples.map(String))].map((text) => {
  const [frame, ...box] = text.split(",").map(Number);
  return { frame, box };
});

const tenths = (value) => Math.round(value * 10) / 10;
const isAt = (place) => (mark) => mark.frame === place.frame && same(mark.box, place.box);

function addMark(frame, box) {
  const mark = newMark(frame, box, view.tool);
  change({ marks: [...work.marks.filter((each) => !isAt(mark)(each)), mark] });
  const what = view.tool === "object" ? "an object" : "no object";
  say(
    `Marked as ${what} in frame ${frame}. W saves the marks, and shows the command that learns from them.`,
  );
}

// A click in a learned example marks that example's box.
function markClick(point) {
  const { frame } = player.shown;
  const holds = ([x, y, width, height]) =>
    overlap([...point, ...point], [x, y, x + width, y + height]);
  if (!holds([0, 0, ...run.size])) return say("That is outside the picture.");
  const example = EXAMPLES.find((each) => each.frame === frame && holds(each.box));
  const inside = point.map((each, axis) => Math.min(tenths(each), run.size[axis] - 0.1));
  addMark(frame, example?.box ?? [...inside, 0, 0]);
}

function markBox(from, to) {
  const corner = (pick) => from.map((each, axis) => clamp(pick(each, to[axis]), 0, run.size[axis]));
  const [low, high] = [corner(Math.min), corner(Math.max)];
  const size = high.map((each, axis) => each - low[axis]);
  if (Math.min(...size) < 1) return say("That box holds less than a pixel of the picture.");
  addMark(player.shown.frame, [...low, ...size].map(tenths));
}

function removeMark(mark = work.marks.at(-1)) {
  if (!mark) return say("There is no mark to undo.");
  change({ marks: work.marks.filter((each) => each !== mark) });
  say(`The mark in frame ${mark.frame} is undone.`);
}

function visit({ frame, box: [x, y, width, height] }) {
  stopAt(frame);
  if (width) stage.frameAround([[x + width / 2, y + height / 2]], Math.max(width, height));
  else stage.look([x, y], stage.zoom);
}

// What is drawn on a frame: its marks and, while marking, its examples.
function marksIn(frame) {
  return [...(view.tool === "choose" ? [] : EXAMPLES), ...work.marks].filter(
    (each) => each.frame === frame,
  );
}

function showMarks() {
  const items = work.marks.map((mark) => {
    const text = `${mark.label}: a ${mark.box[2] ? "box" : "click"} in frame ${mark.frame}`;
    const link = element("button", { className: mark.label, onclick: () => visit(mark) }, text);
    return element(
      "li",
      {},
      link,
      undoButton(() => removeMark(mark)),
    );
  });
  byId("marks").replaceChildren(...(items.length ? items.reverse() : ["There are none yet."]));
  [...byId("examples").children].forEach((button, at) => {
    button.className = work.marks.find(isAt(EXAMPLES[at]))?.label ?? "";
  });
}

// Cuts each example's picture from the video, the first time that they are wanted.
async function showExamples() {
  byId("learned").hidden = !EXAMPLES.length;
  if (byId("examples").children.length || !EXAMPLES.length) return;
  const pictures = EXAMPLES.map((example) => {
    const picture = element("canvas", { width: THUMBNAIL, height: THUMBNAIL });
    const onclick = () => {
      visit(example);
      addMark(example.frame, example.box);
    };
    byId("examples").append(
      element("button", { title: `The example in frame ${example.frame}`, onclick }, picture),
    );
    return picture;
  });
  showMarks();
  const film = new Film();
  for (const frame of new Set(EXAMPLES.map((each) => each.frame))) {
    await film.seek(indexOf(frame));
    EXAMPLES.forEach(
      (each, at) => each.frame === frame && drawExample(film, pictures[at], each.box),
    );
  }
}

function drawExample(film, picture, [x, y, width, height]) {
  const side = 1.4 * Math.max(width, height);
  const [left, top] = [(side - width) / 2, (side - height) / 2];
  const pen = picture.getContext("2d");
  film.draw(pen, [x - left, y - top, side, side], [0, 0, THUMBNAIL, THUMBNAIL]);
  pen.strokeStyle = "#ffffff99";
  pen.strokeRect(...[left, top, width, height].map((each) => (each * THUMBNAIL) / side));
}
