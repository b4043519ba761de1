// One frame of a clip, with each object's ellipse, identity and path.

const CANVAS_SIDE = 720;

// `mark(id, frame)` gives the name, colour and emphasis of the tracker's `id`, or null to omit it.
function drawFrame(canvas, clip, image, index, mark) {
  const [left, top, width, height] = clip.window, zoom = CANVAS_SIDE / Math.max(width, height);
  const size = { width: Math.round(width * zoom), height: Math.round(height * zoom) };
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  const pen = canvas.getContext("2d"), place = (x, y) => [(x - left) * zoom, (y - top) * zoom];
  if (!image.complete) return;
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  const marked = (at) => clip.boxes[at].flatMap(([id, ...box]) => {
    const found = mark(id, clip.frames[at]);
    return found ? [{ ...found, box }] : [];
  });
  const past = clip.frames.slice(0, index + 1).flatMap((_, at) => marked(at));
  const objects = marked(index).sort((a, b) => a.chosen - b.chosen);

  for (const { name, colour, chosen, box: [x, y, long, short, degrees, filled] } of objects) {
    pen.strokeStyle = colour;
    pen.lineWidth = chosen ? 3 : 1.2;
    pen.setLineDash(filled ? [8, 8] : []);
    pen.beginPath();
    pen.ellipse(...place(x, y), long * zoom / 2, short * zoom / 2, degrees * Math.PI / 180, 0, 7);
    pen.stroke();
    pen.setLineDash([]);
    pen.beginPath();
    past.filter((each) => chosen && each.name === name)
      .forEach(({ box }) => pen.lineTo(...place(box[0], box[1])));
    pen.stroke();
  }
  for (const { name, colour, chosen, box: [x, y, long, short] } of objects) {
    const size = chosen ? 22 : 14;
    pen.font = `bold ${size}px system-ui, sans-serif`;
    const span = pen.measureText(name).width + 8, [cx, cy] = place(x, y - Math.min(long, short) / 2);
    const tagX = Math.max(0, Math.min(cx - span / 2, canvas.width - span));
    const tagY = Math.max(0, cy - size - 6);
    pen.fillStyle = colour;
    pen.fillRect(tagX, tagY, span, size + 4);
    pen.fillStyle = "black";
    pen.fillText(name, tagX + 4, tagY + size - 2);
  }
}
