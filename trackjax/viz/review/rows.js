// The tracker's rows, which trackjax/viz/footage.py packs in blocks.

const COLUMNS = 8;
const PARTS = 10;
const BLOCKS_KEPT = 6;
const unpacked = new Map();

async function unpack(block) {
  const stream = new Blob([fromBase64(block.data)])
    .stream()
    .pipeThrough(new DecompressionStream("deflate"));
  const steps = new Int32Array(await new Response(stream).arrayBuffer());
  const count = steps.length / COLUMNS;
  const values = new Array(COLUMNS).fill(0);
  const byFrame = new Map();
  for (let row = 0; row < count; row++) {
    for (let column = 0; column < COLUMNS; column++) values[column] += steps[column * count + row];
    const [frame, tracked, filled, ...box] = values;
    const [x, y, width, height, degrees] = box.map((each) => each / PARTS);
    if (!byFrame.has(frame)) byFrame.set(frame, []);
    byFrame
      .get(frame)
      .push({ frame, tracked, filled, x, y, width, height, angle: (degrees * Math.PI) / 180 });
  }
  return byFrame;
}

async function rowsIn(frame) {
  const block = run.blocks.find((each) => each.last >= frame);
  if (!block) return [];
  const rows = unpacked.get(block) ?? unpack(block);
  unpacked.delete(block); // so that the map's first is the longest unused
  unpacked.set(block, rows);
  if (unpacked.size > BLOCKS_KEPT) unpacked.delete(unpacked.keys().next().value);
  return (await rows).get(frame) ?? [];
}

// The rows of the run's frames from one to another, in order.
async function rowsBetween(first, last) {
  const frames = [];
  for (let frame = Math.max(first, FIRST); frame <= last; frame += STEP)
    frames.push(await rowsIn(frame));
  return frames.flat();
}
