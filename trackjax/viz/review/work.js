// The user's corrections and marks, which the browser keeps after every change.

const STORE = ["trackjax", run.id, run.input, location.pathname].join(" ");
const APPLIED = {
  corrections: run.corrections,
  marks: (run.marks?.frame ?? []).map((frame, at) =>
    newMark(frame, run.marks.box[at], run.marks.wanted[at] ? "object" : "other"),
  ),
};

// `base` is what the run had when the work was begun, and `saved` lists each list that was saved.
const work = { ...APPLIED, base: APPLIED.corrections, saved: [] };
let identities = new Identities(work.corrections);
let isKept = true;

// Some browsers refuse storage, and any may be full.
function recall(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

function remember(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

function change(changes) {
  Object.assign(work, changes);
  identities = new Identities(work.corrections);
  isKept = remember(STORE, work);
  showWork();
}

// Some corrections, followed by those of `own` that are neither among them nor among `settled`.
function merge(corrections, own, settled = []) {
  const decisions = asDecisions(own);
  const wanted = without(without(decisions, asDecisions(corrections)), asDecisions(settled));
  return replay(decisions, wanted, corrections);
}

function describeDropped(dropped) {
  return dropped.length
    ? ` These no longer fit, and went: ${dropped.map(describe).join("; ")}.`
    : "";
}

// Takes up the work that was kept. Since then, `correct` may have applied a file from elsewhere.
function resume() {
  const kept = recall(STORE);
  if (!kept) return "";
  const known = [kept.base, ...kept.saved].some((each) => same(each, APPLIED.corrections));
  const { corrections, dropped } = known
    ? { corrections: kept.corrections, dropped: [] }
    : merge(APPLIED.corrections, kept.corrections, kept.base);
  const saved = same(kept.base, APPLIED.corrections) ? kept.saved : savedSince(kept.saved);
  Object.assign(work, { corrections, marks: kept.marks, saved });
  identities = new Identities(corrections);
  const differs = !same([corrections, work.marks], [APPLIED.corrections, APPLIED.marks]);
  return (differs ? "Your earlier work on this page is restored." : "") + describeDropped(dropped);
}

// The lists that were saved after the one that is now applied, and may be applied yet.
function savedSince(saved) {
  const at = saved.findLastIndex((each) => same(each, APPLIED.corrections));
  return at < 0 ? [] : saved.slice(at + 1);
}
