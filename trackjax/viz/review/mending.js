// Choosing objects, and making and undoing decisions about them.

// A second Accept this soon is a double click, and the next moment has not been seen.
const ACCEPT_MS = 500;
const MENDING_KEYS = [..."asjxde", ...(run.divides ? "vkp" : "")];
const restorable = [];
let acceptedAt = -Infinity;

const chosenIds = () => [...new Set(view.chosen.map((row) => identities.now(row)))].filter(Boolean);

// The frame from which a decision holds. In a moment, playing and pausing leave it where it is.
const cutFrame = () => (view.moment ? view.cut : player.wanted);

// The daughter that lives longest continues her mother, and the others lose their parent.
function withoutDivision(one) {
  const isMother = identities.daughters(one).length && !view.moment;
  const mother = isMother ? one : identities.parent(one);
  const daughters = identities
    .daughters(mother)
    .sort((a, b) => identities.ends(b) - identities.ends(a));
  if (!daughters.length) return null;
  const frame = identities.begins(daughters[0]);
  const orphans = daughters.slice(1).map((id) => correction("parent", frame, id));
  return [correction("join", frame, mother, daughters[0]), ...orphans];
}

// What each key offers: its text, and either its decision or why there is none.
function offers() {
  const [one = 0, other = 0] = chosenIds();
  const frame = cutFrame();
  const [older, younger] =
    identities.begins(other) < identities.begins(one) ? [other, one] : [one, other];
  const start = (id) => (id ? identities.begins(id) : frame);
  const fresh = identities.unused();
  const offer = (decision, text = describe(decision)) => ({ text, decision });
  const division = [
    correction("split", start(younger), older, fresh),
    correction("parent", start(younger), fresh, older),
    correction("parent", start(younger), younger, older),
  ];
  const noDivision = withoutDivision(one);
  const needsTwo =
    "That needs two objects. Click the mother, and the daughter that has a track of her own.";
  return {
    a: view.moment
      ? { text: "Accept this moment" }
      : { text: "Accept this moment", fault: "No moment is open." },
    s: offer([correction("swap", frame, one, other)]),
    j: offer([correction("join", start(younger), older, younger)]),
    x:
      start(one) < frame || !one
        ? offer([correction("split", frame, one, fresh)])
        : {
            text: `Split ${one} at frame ${frame}`,
            fault: `${one} has no rows before frame ${frame}.`,
          },
    d: offer([correction("delete", start(one), one)], `Delete all of ${one || "…"}`),
    e: offer([correction("delete", frame, one)]),
    v:
      younger && start(older) < start(younger)
        ? offer(division)
        : { text: "Divide … in two", fault: needsTwo },
    k: noDivision
      ? offer(noDivision)
      : { text: "No division", fault: "That needs a mother or a daughter." },
    p: younger
      ? offer([correction("parent", start(younger), younger, older)])
      : { text: "Make … the parent of …", fault: needsTwo },
  };
}

function showOffers() {
  const offered = offers();
  for (const button of byId("actions").children) {
    const { text, decision, fault } = offered[button.dataset.key];
    button.lastChild.data = ` ${text}`;
    button.classList.toggle(
      "impossible",
      Boolean(fault ?? (decision && identities.fault(decision[0]))),
    );
  }
  const elsewhere = !player.playing && cutFrame() !== player.wanted;
  const chosen = chosenIds().length
    ? `Chosen: ${chosenIds().join(" and ")}.`
    : "Click an object to choose it.";
  const shown = elsewhere ? ` Press C for frame ${player.wanted}, which is shown.` : "";
  byId("cut").textContent = `${chosen} Decisions hold from frame ${cutFrame()}.${shown}`;
  byId("cut").classList.toggle("elsewhere", elsewhere);
}

function showDecisions() {
  const decisions = asDecisions(work.corrections);
  const waiting = without(decisions, asDecisions(APPLIED.corrections));
  const items = decisions.map((decision, at) => {
    const applied = !waiting.includes(decision);
    const text = describe(decision) + (applied ? " (applied)" : "");
    const link = element(
      "button",
      { className: applied ? "applied" : "", onclick: () => stopAt(decision[0].frame) },
      text,
    );
    return element(
      "li",
      {},
      link,
      undoButton(() => undo(at)),
    );
  });
  byId("corrections").replaceChildren(...items.reverse());
}

// The second click of a double one would undo the line that has moved into its place.
function undoButton(act) {
  return element(
    "button",
    { className: "undo", onclick: (event) => event.detail < 2 && act() },
    "Undo",
  );
}

// A click adds an object to the one that is chosen, or starts anew. With Shift, it is the second.
function choose(row, asSecond = false) {
  const id = identities.now(row);
  const living = view.chosen.filter((each) => identities.now(each));
  const others = living.filter((each) => identities.now(each) !== id);
  if (!row) view.chosen = [];
  else if (asSecond) view.chosen = [...others.slice(0, 1), row];
  else if (others.length < living.length) view.chosen = others;
  else view.chosen = chosenIds().length === 1 ? [living[0], row] : [row];
  showFrame();
}

// From the keyboard: the next object of the frame takes the first or the second place.
function chooseAnother(place) {
  const ids = chosenIds();
  const rows = (player.shown?.rows ?? []).filter(
    (row) => ![0, ids[1 - place]].includes(identities.now(row)),
  );
  rows.sort((one, other) => identities.now(one) - identities.now(other));
  const next = rows.find((row) => identities.now(row) > (ids[place] ?? 0)) ?? rows[0];
  view.chosen = ids.map((id) => view.chosen.find((row) => identities.now(row) === id));
  if (next) view.chosen[Math.min(place, ids.length)] = next;
  showFrame();
}

function decide(key) {
  const { text, decision, fault } = offers()[key];
  if (fault) return say(fault);
  if (key === "a") return accept();
  const after = new Identities(work.corrections);
  const refused = after.attempt(decision);
  if (refused) return say(refused);
  // The two halves of a split are chosen, so that the next decision can be about either.
  const [{ action, id, other_id: other }] = decision;
  if (action === "split")
    view.chosen = [lastRow(after.own(id).at(-1)), firstRow(after.own(other)[0])];
  restorable.length = 0;
  change({ corrections: after.corrections });
  say(`${text}: done. U undoes it${run.moments.length ? ", and N goes on" : ""}.`);
}

// It is about the moment's own objects, whichever are chosen.
function accept() {
  if (performance.now() - acceptedAt < ACCEPT_MS)
    return say("Look at this moment first, and then accept it.");
  const { moment } = view;
  if (!verdictOn(moment, work.corrections)) {
    const ids = new Set(moment.rows.map((row) => identities.now(row)));
    restorable.length = 0;
    change({ corrections: [...work.corrections, correction("accept", moment.frame, ...ids)] });
  }
  openUndecided();
  acceptedAt = performance.now();
}

// Later decisions keep their objects, under the names that those then have.
function undo(at = asDecisions(work.corrections).length - 1) {
  const decisions = asDecisions(work.corrections);
  if (at < 0) return say("There is nothing to undo.");
  const { corrections, dropped } = replay(decisions, decisions.toSpliced(at, 1));
  restorable.push(work.corrections);
  change({ corrections });
  say(`Undone: ${describe(decisions[at])}.${describeDropped(dropped)} R restores it.`);
}

function restore() {
  if (!restorable.length) return say("There is nothing to restore.");
  change({ corrections: restorable.pop() });
  say("The decisions are as they were before.");
}
