// The words of the commands that take a saved file. The run's path comes from the page's own address.

const ON_WINDOWS = navigator.platform.startsWith("Win");

function quoted(text) {
  if (/^[\w./:=+-]*$/.test(text)) return text;
  return ON_WINDOWS ? `"${text}"` : `'${text.replaceAll("'", "'\\''")}'`;
}

// A shell expands only a tilde that is outside quotes.
function quotedPath(path) {
  return path.startsWith("~/") && !ON_WINDOWS ? `~/${quoted(path.slice(2))}` : quoted(path);
}

function runFolder() {
  if (location.protocol !== "file:") return run.name;
  const folder = location.pathname.replace(/\/[^/]*$/, "");
  let path = folder;
  try {
    path = decodeURIComponent(folder);
  } catch {
    path = unescape(folder); // its name is not UTF-8
  }
  return location.host ? `//${location.host}${path}` : path.replace(/^\/(?=[A-Za-z]:)/, "");
}

function correctCommand(file) {
  // `correct` asks for this before it undoes what it has applied, as it may have any saved list.
  const undoes = [APPLIED.corrections, ...work.saved].some(
    (each) => without(each, work.corrections).length,
  );
  const words = ["trackjax", "correct", quoted(runFolder()), quotedPath(file)];
  return undoes ? [...words, "--overwrite"] : words;
}

// The new run lies beside this one, or beside its folder of runs, whose summary it must not enter.
function learnCommand(file, suffix) {
  const folder = runFolder();
  const [, stem, inner] = folder.match(run.oneOfSeveral ? /^(.*?)(\/[^/]*)?$/ : /^(.*)()$/);
  const out = `${stem.replace(/-marked(-\d+)?$/, "")}-marked${suffix}${inner ?? ""}`;
  const free = out === folder ? `${out}-again` : out;
  const flags = [
    `--again=${quoted(folder)}`,
    `--marks=${quotedPath(file)}`,
    `--out=${quoted(free)}`,
  ];
  return ["trackjax", "track", ...flags];
}
