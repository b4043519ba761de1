// The two CSV files, as trackjax/io/given/corrections.py and trackjax/io/given/marks.py read them.

class FileFault extends Error {}

const newMark = (frame, box, label) => ({ frame, box, label });

// A name stays text in a spreadsheet, as in trackjax/io/tables.py.
function asCell(text) {
  const safe = /^[=+\-@\t\r']/.test(text) ? `'${text}` : text;
  return /[",;\s]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function correctionsCsv(corrections) {
  const line = ({ frame, id, other_id: other, action }) => [frame, id, other || "", action, run.id];
  return [run.headers.corrections, ...corrections.map(line), ""].join("\n");
}

function marksCsv(marks) {
  const named = (cell) => (run.sequence ? [cell] : []);
  const line = ({ frame, box: [x, y, width, height], label }) => [
    frame,
    x,
    y,
    width || "",
    height || "",
    label,
    ...named(asCell(run.sequence ?? "")),
  ];
  return [[run.headers.marks, ...named("sequence")], ...marks.map(line), ""].join("\n");
}

function splitCells(line, separator) {
  const cell = new RegExp(`(?:^|${separator})(?:"((?:[^"]|"")*)"|([^${separator}]*))`, "g");
  const padded = line.startsWith(separator) ? ` ${line}` : line;
  return [...padded.matchAll(cell)].map(
    ([, quoted, plain]) => quoted?.replaceAll('""', '"') ?? plain.trim(),
  );
}

// The rows under the header, each with its cells by their columns' names, and with its `line`.
function readTable(text) {
  const lines = text.split(/\r\n?|\n/);
  const top = lines.findIndex(
    (line) => /\bframe\b/i.test(line) && /\b(action|label)\b/i.test(line),
  );
  if (top < 0) {
    throw new FileFault(
      `It has neither the header ${run.headers.corrections} nor ${run.headers.marks}.`,
    );
  }
  const separator = lines[top].match(/[,;\t]/)?.[0] ?? ",";
  const names = splitCells(lines[top], separator).map((name) =>
    name.toLowerCase().replace(/[\W_]/g, ""),
  );
  const rows = lines.slice(top + 1).flatMap((line, at) => {
    const cells = splitCells(line, separator);
    if (!cells.some(Boolean) || line.startsWith("#")) return [];
    return [
      {
        ...Object.fromEntries(names.map((name, column) => [name, cells[column] ?? ""])),
        line: top + at + 2,
      },
    ];
  });
  return { kind: names.includes("action") ? "corrections" : "marks", rows };
}

function refuse(row, fault) {
  if (fault) throw new FileFault(`Line ${row.line}: ${fault}`);
}

function numberIn(row, name, optional = false) {
  const text = row[name] ?? "";
  const value = text === "" && !optional ? NaN : Number(text.replace(",", "."));
  refuse(row, !Number.isFinite(value) && `its ${name} is not a number.`);
  return value;
}

function readCorrections(rows) {
  const identities = new Identities();
  for (const row of rows) {
    const action = row.action.toLowerCase();
    refuse(row, row.run && row.run.toLowerCase() !== run.id && "it was made for another run.");
    refuse(row, !ACTIONS.includes(action) && `"${row.action}" is no action.`);
    const made = correction(
      action,
      numberIn(row, "frame"),
      numberIn(row, "id"),
      numberIn(row, "otherid", true),
    );
    refuse(row, identities.attempt([made]));
  }
  return identities.corrections;
}

// Those of this run's video. A file for a folder of videos has others too.
function readMarks(rows) {
  const own = rows.filter(
    (row) => !row.sequence || row.sequence.replace(/^'/, "") === run.sequence,
  );
  if (rows.length && !own.length) throw new FileFault("Its marks are for another video.");
  return own.map((row) => {
    const label = row.label.toLowerCase();
    refuse(row, !["object", "other"].includes(label) && `"${row.label}" is no label.`);
    const box = [
      numberIn(row, "x"),
      numberIn(row, "y"),
      numberIn(row, "width", true),
      numberIn(row, "height", true),
    ];
    return newMark(numberIn(row, "frame"), box, label);
  });
}
