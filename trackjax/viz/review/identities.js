// What corrections do to identities, by the rules of trackjax/analysis/corrections.py.

function rename(id, at, { frame, id: one, other_id: other, action }) {
  if (at < frame || !id) return id;
  if (action === "swap") return id === one ? other : id === other ? one : id;
  if (action === "join") return id === other ? one : id;
  if (action === "split") return id === one ? other : id;
  return action === "delete" && id === one ? 0 : id;
}

class Identities {
  // `stretches` are the uncorrected tracks, as [id, first, last, region] with no gaps.
  constructor(stretches, step, corrections) {
    Object.assign(this, { stretches, step, corrections: [] });
    this.history = [stretches];
    corrections.forEach((correction) => this.add(correction));
  }

  add(correction) {
    const { frame, id: one, other_id: other } = correction;
    const cut = (stretch) => {
      const [id, first, last, region] = stretch;
      if (id !== one && id !== other) return [stretch];
      const parts = first < frame && frame <= last
        ? [[first, frame - this.step], [frame, last]] : [[first, last]];
      return parts.map(([from, to]) => [rename(id, from, correction), from, to, region]);
    };
    this.history.push(this.history.at(-1).flatMap(cut).filter(([id]) => id));
    this.corrections.push(correction);
  }

  undo() {
    if (this.corrections.length) this.history.pop();
    return this.corrections.pop();
  }

  // The identity that the tracker's `id` now has in a frame, or 0.
  now(id, frame) {
    return this.corrections.reduce((id, correction) => rename(id, frame, correction), id);
  }

  life(id) {
    const own = this.history.at(-1).filter((each) => each[0] === id).sort((a, b) => a[1] - b[1]);
    return own.length ? { own, first: own[0][1], last: own.at(-1)[2], region: own[0][3] } : null;
  }

  unused() {
    const named = this.corrections.map((correction) => [correction.other_id]);
    return 1 + [...this.stretches, ...named].reduce((most, [id]) => Math.max(most, id), 0);
  }

  // Why `correct` would refuse a correction, if it would.
  fault({ frame, id, other_id: otherId, action }) {
    const [one, other] = [this.life(id), this.life(otherId)];
    if (!one) return "That track is deleted. Choose another object with 1.";
    if (action === "accept") return null;
    if (action === "split" || action === "delete") {
      return one.last < frame ? `${id} has ended before frame ${frame}.` : null;
    }
    if (!other || id === otherId) return "That needs a second object. Choose one with 2.";
    if (action === "parent") {
      return other.last < one.first ? null : `${otherId} has not ended when ${id} begins.`;
    }
    if (one.region !== other.region) return `${id} and ${otherId} are in different regions.`;
    if (action === "swap") {
      return Math.max(one.last, other.last) < frame ? `Both have ended before frame ${frame}.` : null;
    }
    const both = [...one.own, ...other.own].sort((a, b) => a[1] - b[1]);
    const shared = both.find((each, index) => index && each[1] <= both[index - 1][2]);
    return shared ? `Both are in frame ${shared[1]}. Swap them, or end one first.` : null;
  }

  // The last action that was taken on a moment, if any was.
  decision(moment) {
    let ids = [moment.id, moment.other_id].filter(Boolean), decided = null;
    for (const correction of this.corrections) {
      const { frame, id, other_id: other, action } = correction;
      const near = action === "accept"
        ? frame === moment.frame : moment.frames[0] <= frame && frame <= moment.frames.at(-1);
      const named = ids.every((each) => each === id || each === other);
      if (near && (action === "split" ? ids.includes(id) : named)) decided = action;
      ids = ids.map((each) => rename(each, moment.frame, correction));
      if (ids.includes(0)) return "delete";
    }
    return decided;
  }
}
