// Saving and loading files, and the command that comes next.

const DOWNLOADS = "trackjax downloads";
let lastSaved = null;

// A browser renames a download whose name is taken, and the command would then read the older file.
// So no name is used twice: the second is corrections-2.csv.
function nextSuffix(kind) {
  const key = `trackjax saved ${kind}`;
  const count = (recall(key) ?? 0) + 1;
  if (!remember(key, count)) return `-${Date.now()}`;
  return count > 1 ? `-${count}` : "";
}

function save() {
  const kind = view.tool === "choose" ? "corrections" : "marks";
  if (kind === "marks" && !work.marks.length)
    return say("There are no marks to save. Click or drag on an object.");
  const suffix = nextSuffix(kind);
  const name = `${kind}${suffix}.csv`;
  const text = kind === "marks" ? marksCsv(work.marks) : correctionsCsv(work.corrections);
  element("a", {
    href: URL.createObjectURL(new Blob([text], { type: "text/csv" })),
    download: name,
  }).click();
  if (kind === "corrections") change({ saved: [...work.saved, work.corrections] });
  lastSaved = { kind, name, suffix };
  // A page is never told whether a download has arrived, so it must not say that it has.
  const kept = isKept ? " If it did not arrive, your work is still here, and W tries again." : "";
  const linked = run.linked ? ", which learns a detector in place of your own detections" : "";
  const next =
    kind === "marks" ? `To learn from the marks, run this${linked}:` : "To apply it, run:";
  byId("advice").textContent = `Your browser was asked to download ${name}.${kept} ${next}`;
  byId("next").hidden = false;
  showCommand();
}

function showCommand() {
  const { kind, name, suffix } = lastSaved;
  const file = `${
    byId("downloads")
      .value.trim()
      .replace(/[\\/]+$/, "") || "."
  }/${name}`;
  const words = kind === "marks" ? learnCommand(file, suffix) : correctCommand(file);
  // A line may break between words, and not at a flag's dashes.
  byId("command").replaceChildren(
    ...words.flatMap((word) => [" ", element("span", {}, word)]).slice(1),
  );
}

// What the page has and the file lacks is kept.
function load(name, text) {
  try {
    const { kind, rows } = readTable(text);
    if (kind === "marks") {
      const marks = readMarks(rows);
      change({ marks: [...marks, ...work.marks.filter((mark) => !marks.some(isAt(mark)))] });
      useTool("object");
      return say(`Loaded ${counted(marks.length, "mark")} from ${name}.`);
    }
    const loaded = readCorrections(rows);
    const { corrections, dropped } = merge(loaded, work.corrections);
    const count = asDecisions(loaded).length;
    const more = asDecisions(corrections).length - count;
    restorable.push(work.corrections);
    change({ corrections, saved: [...work.saved, loaded] });
    useTool("choose");
    const kept = more ? `, and kept ${more} more that the page had` : "";
    say(`Loaded ${counted(count, "decision")} from ${name}${kept}.${describeDropped(dropped)}`);
  } catch (error) {
    if (!(error instanceof FileFault)) throw error;
    say(`${name} was not loaded. ${error.message}`);
  }
}

function prepareSaving() {
  byId("downloads").value = recall(DOWNLOADS) ?? "~/Downloads";
  byId("downloads").oninput = ({ target }) => {
    remember(DOWNLOADS, target.value);
    showCommand();
  };
  byId("copy").onclick = () =>
    navigator.clipboard.writeText(byId("command").textContent).then(
      () => say("The command is copied."),
      () => say("The browser did not allow that. Click the command, and copy it yourself."),
    );
  byId("file").onchange = async ({ target }) => {
    const [file] = target.files;
    if (file) load(file.name, await file.text());
    target.value = "";
  };
}
