// The doubtful moments: which objects each is about, what it asks, and whether it is decided.

const QUESTIONS = {
  contact: (one, other) => `Does each of ${one} and ${other} stay on its own object?`,
  jump: (one) => `Is ${one} the same object after it jumps?`,
  break: (one, other) => `Is ${other} the object that ${one} was?`,
  brief: (one) => `${one} lasts only a few frames. Is it an object?`,
  appears: (one) => `${one} begins here. Is it a new object?`,
  vanishes: (one) => `${one} ends here. Is its object gone?`,
};
const MARGIN = 4;
const MOST_AROUND = 20;

for (const moment of run.moments) {
  const ids = [moment.id, moment.other_id].filter(Boolean);
  const reach = (frames) => Math.min(frames + MARGIN * STEP, MOST_AROUND * STEP);
  moment.rows = ids.map((id) => rowFrom(TRACKED.get(id), moment.frame));
  // The frames that are played.
  moment.from = nearestFrame(moment.frame - reach(moment.frame - moment.first));
  moment.to = nearestFrame(moment.frame + reach(moment.last - moment.frame));
}

// The identities that a moment is now about. For a division, they are the mother and her daughters.
function namesOf(moment, identities) {
  const ids = moment.rows.map((row) => identities.now(row));
  const named = moment.reason === "division" ? [ids[1], ...identities.daughters(ids[1])] : ids;
  return [...new Set(named)].filter(Boolean);
}

function questionOf(moment, identities) {
  const ids = moment.rows.map((row) => identities.now(row));
  if (moment.reason === "division") {
    const [mother, ...daughters] = namesOf(moment, identities);
    if (!ids[1] || !daughters.length) return "This division has been taken away.";
    if (daughters.length === 1) return `Is ${daughters[0]} a daughter of ${mother}?`;
    return `Does ${mother} divide into ${daughters.join(" and ")}?`;
  }
  if (ids.includes(0)) return "A track of this moment has been deleted.";
  if (ids[0] === ids[1]) return `These two tracks are now joined, as ${ids[0]}.`;
  return QUESTIONS[moment.reason](...ids);
}

// The last action that was taken on a moment, if any was.
function verdictOn(moment, corrections) {
  let ids = moment.rows.map((row) => row.tracked);
  let verdict = null;
  for (const made of corrections) {
    const { frame, id, other_id: other, action } = made;
    const named = [id, other].filter(Boolean);
    const all = ids.every((each) => named.includes(each));
    if (action === "accept") {
      // Another moment in the same frame may be about only one of the two.
      if (frame === moment.frame && all && named.every((each) => ids.includes(each)))
        verdict = action;
    } else if (moment.first - MARGIN * STEP <= frame && frame <= moment.last + MARGIN * STEP) {
      const anyWillDo = moment.reason === "division" ? action !== "swap" : action === "split";
      if (anyWillDo ? ids.includes(id) : all) verdict = action;
    }
    ids = ids.map((each, at) => rename(each, moment.rows[at].frame, made));
    if (ids.includes(0)) return "delete";
  }
  return verdict;
}
