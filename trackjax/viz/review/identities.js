// What corrections do to identities, by the rules of trackjax/analysis/corrections.py.
//
// Corrections change an object's name, so the page knows one by a row: { tracked, frame }, which is
// the tracker's own identity in one frame.

const ACTIONS = ["accept", "swap", "join", "split", "delete", "parent"];
const PAIRED = ["swap", "join", "split"];

const correction = (action, frame, id, other_id = 0) => ({ frame, id, other_id, action });
const firstRow = (stretch) => ({ tracked: stretch.tracked, frame: stretch.first });
const lastRow = (stretch) => ({ tracked: stretch.tracked, frame: stretch.last });
const keyOf = (row) => `${row.tracked} ${row.frame}`;
const inOrder = (stretches) => stretches.sort((one, other) => one.first - other.first);

function rename(id, at, { frame, id: one, other_id: other, action }) {
  if (at < frame || !id) return id;
  if (action === "swap" && id === other) return one;
  if (action === "swap" || action === "split") return id === one ? other : id;
  if (action === "join") return id === other ? one : id;
  return action === "delete" && id === one ? 0 : id;
}

// The uncorrected tracks as stretches with no gaps, and each daughter's link to her mother.
const TRACKED = new Map();
const MOTHERS = new Map();
for (const [tracked, first, last, region, parent] of run.stretches) {
  if (!TRACKED.has(tracked)) TRACKED.set(tracked, []);
  TRACKED.get(tracked).push({ tracked, first, last, region, parent });
}
for (const [birth] of TRACKED.values()) {
  const mother = TRACKED.get(birth.parent);
  if (mother)
    MOTHERS.set(keyOf(firstRow(birth)), {
      daughter: firstRow(birth),
      mother: lastRow(mother.at(-1)),
    });
}

// The row of some stretches that is in a frame, or else the next one, or else their last.
function rowFrom(stretches, frame) {
  const stretch = stretches.find((each) => each.last >= frame);
  return stretch
    ? { tracked: stretch.tracked, frame: Math.max(frame, stretch.first) }
    : lastRow(stretches.at(-1));
}

class Identities {
  constructor(corrections = []) {
    this.tracks = new Map(TRACKED);
    this.mothers = new Map(MOTHERS);
    this.corrections = [];
    corrections.forEach((each) => this.add(each));
  }

  add(made) {
    const { frame, id, other_id: other, action } = made;
    this.corrections.push(made);
    if (action === "accept") return;
    if (action === "parent") {
      const daughter = firstRow(this.own(id)[0]);
      if (other)
        this.mothers.set(keyOf(daughter), { daughter, mother: lastRow(this.own(other).at(-1)) });
      else this.mothers.delete(keyOf(daughter));
      return;
    }
    const renamed = new Map([
      [id, []],
      [other, []],
      [0, []],
    ]);
    for (const old of [id, other]) {
      for (const stretch of this.own(old)) {
        const cut = stretch.first < frame && frame <= stretch.last;
        const parts = cut
          ? [
              { ...stretch, last: frame - STEP },
              { ...stretch, first: frame },
            ]
          : [stretch];
        parts.forEach((part) => renamed.get(rename(old, part.first, made)).push(part));
      }
    }
    for (const [name, stretches] of renamed) {
      if (name && stretches.length) this.tracks.set(name, inOrder(stretches));
      else this.tracks.delete(name);
    }
  }

  // An identity's stretches in order. There are none if it does not exist.
  own(id) {
    return this.tracks.get(id) ?? [];
  }

  begins(id) {
    return this.own(id)[0]?.first ?? Infinity;
  }

  ends(id) {
    return this.own(id).at(-1)?.last ?? -Infinity;
  }

  // The identity that a row now has, or 0.
  now(row) {
    if (!row) return 0;
    return this.corrections.reduce((id, each) => rename(id, row.frame, each), row.tracked);
  }

  parent(id) {
    const [birth] = this.own(id);
    const mother = this.now(birth && this.mothers.get(keyOf(firstRow(birth)))?.mother);
    return mother && this.ends(mother) < birth.first ? mother : 0;
  }

  daughters(id) {
    const links = [...this.mothers.values()].filter(({ mother }) => id && this.now(mother) === id);
    const found = new Set(links.map(({ daughter }) => this.now(daughter)));
    return [...found].filter((each) => this.parent(each) === id);
  }

  unused() {
    const named = [...TRACKED.keys(), ...this.corrections.map((each) => each.other_id)];
    return 1 + named.reduce((most, id) => Math.max(most, id), 0);
  }

  // Why `correct` would refuse a correction, if it would.
  fault({ frame, id, other_id: other, action }) {
    if (frame !== nearestFrame(frame)) return `The run has no frame ${frame}.`;
    if (!id) return "That needs an object. Click one in the picture.";
    if (PAIRED.includes(action) && (!other || other === id)) {
      return "That needs a second object. Click one in the picture.";
    }
    if (action === "delete" && other) return "A deletion takes one identity.";
    if (action === "split" && this.tracks.has(other))
      return `${other} is in use, and a split needs a new identity.`;
    const missing = [id, action === "split" ? 0 : other].find(
      (each) => each && !this.tracks.has(each),
    );
    if (missing) return `There is no identity ${missing}.`;
    if (action === "accept") return null;
    if (action === "parent") {
      if (!run.divides) return "Only a run with --divide has parents.";
      return this.ends(other) < this.begins(id)
        ? null
        : `${other} has not ended when ${id} begins.`;
    }
    const moved = { swap: [id, other], join: [other] }[action] ?? [id];
    if (moved.every((each) => this.ends(each) < frame))
      return `${moved[0]} has ended before frame ${frame}.`;
    if (action === "split" || action === "delete") return null;
    if (this.own(id)[0].region !== this.own(other)[0].region)
      return `${id} and ${other} are in different regions.`;
    if (action === "swap") return null;
    const later = this.own(other).filter((each) => each.last >= frame);
    const both = inOrder([
      ...this.own(id),
      ...later.map((each) => ({ ...each, first: Math.max(each.first, frame) })),
    ]);
    const shared = both.find((each, at) => at && each.first <= both[at - 1].last);
    return shared ? `Both are in frame ${shared.first}. Swap them, or end one first.` : null;
  }

  // Adds corrections until one has a fault, and gives that fault.
  attempt(corrections) {
    for (const each of corrections) {
      const fault = this.fault(each);
      if (fault) return fault;
      this.add(each);
    }
    return null;
  }
}
