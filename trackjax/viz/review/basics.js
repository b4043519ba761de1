// The run's data, its frames' numbers, and small helpers. Text enters the page only as text nodes.

const byId = (id) => document.getElementById(id);
const run = { ...JSON.parse(byId("data").textContent), ...JSON.parse(byId("applied").textContent) };

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const colourOf = (id) => run.colours[id] ?? "white";
const say = (text) => {
  byId("message").textContent = text;
};

// An index counts the run's frames from 0. A frame is the source's own number, as in tracks.csv.
const { first: FIRST, step: STEP, count: COUNT } = run.frames;
const frameAt = (index) => FIRST + index * STEP;
const indexOf = (frame) => clamp(Math.round((frame - FIRST) / STEP), 0, COUNT - 1);
const nearestFrame = (frame) => frameAt(indexOf(frame));
const LAST = frameAt(COUNT - 1);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function fromBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  return bytes;
}

// The items that are left once each of `others` has taken away one that equals it.
function without(items, others) {
  const waiting = others.map((each) => JSON.stringify(each));
  return items.filter((item) => {
    const at = waiting.indexOf(JSON.stringify(item));
    if (at >= 0) waiting.splice(at, 1);
    return at < 0;
  });
}

// A cleared pen that draws in CSS pixels, on a canvas that is as sharp as the screen.
function penFor(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  const size = {
    width: Math.round(width * devicePixelRatio),
    height: Math.round(height * devicePixelRatio),
  };
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  const pen = canvas.getContext("2d");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  return pen;
}
