// A decision is what one key does: a list of corrections. Only those on divisions have several.

// The decisions in a file's corrections. A division is a split and the parents that it gives, and a
// false one is a join and the parents that it takes away.
function asDecisions(corrections) {
  const decisions = [];
  for (const each of corrections) {
    const head = decisions.at(-1)?.[0];
    const parent = { split: head?.id, join: 0 }[head?.action];
    const belongs =
      each.action === "parent" && each.frame === head?.frame && each.other_id === parent;
    if (belongs) decisions.at(-1).push(each);
    else decisions.push([each]);
  }
  return decisions;
}

function describe([{ frame, id, other_id: other, action }, ...parents]) {
  const [first, second] = [id || "…", other || "…"];
  if (parents.length && action === "split") {
    return `Divide ${first} into ${parents.map((each) => each.id || "…").join(" and ")} at frame ${frame}`;
  }
  if (parents.length) return `No division: ${second} continues ${first}`;
  return {
    accept: `Accept ${[id, other].filter(Boolean).join(" and ")} at frame ${frame}`,
    swap: `Swap ${first} and ${second} from frame ${frame}`,
    join: `Join ${second} to ${first}`,
    split: `Split ${first} at frame ${frame}`,
    delete: `Delete ${first} from frame ${frame}`,
    parent: other ? `Make ${other} the parent of ${first}` : `Give ${first} no parent`,
  }[action];
}

// The same correction of the same objects, in the names of another history.
function translate(made, from, to) {
  const { frame, id, other_id: other, action } = made;
  const named = (each, at) => each && to.now(rowFrom(from.own(each), at));
  if (action === "parent")
    return correction(action, frame, named(id, -Infinity), named(other, Infinity));
  if (action === "split") {
    return correction(action, frame, named(id, frame), to.tracks.has(other) ? to.unused() : other);
  }
  if (action === "join") {
    const earlier = from.own(id).findLast((each) => each.first < frame);
    return correction(
      action,
      frame,
      named(id, earlier ? Math.min(earlier.last, frame - STEP) : frame),
      named(other, frame),
    );
  }
  return correction(action, frame, named(id, frame), named(other, frame));
}

// Makes those of the `decisions` that are `wanted` after the corrections `onto`. Each keeps its
// objects, whose names may differ there. Those that can no longer be made are `dropped`.
function replay(decisions, wanted, onto = []) {
  const from = new Identities();
  let to = new Identities(onto);
  const dropped = [];
  for (const decision of decisions) {
    const before = to.corrections.length;
    let possible = wanted.includes(decision);
    for (const each of decision) {
      const translated = possible && translate(each, from, to);
      const lostParent = possible && each.other_id && !translated.other_id;
      possible &&= !lostParent && !to.fault(translated);
      if (possible) to.add(translated);
      from.add(each);
    }
    if (!possible && wanted.includes(decision)) {
      dropped.push(decision);
      to = new Identities(to.corrections.slice(0, before));
    }
  }
  return { corrections: to.corrections, dropped };
}
