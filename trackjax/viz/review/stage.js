// The picture: one frame at any zoom, with its objects and marks, and what the pointer does there.

const MARK_COLOURS = { object: "#86d49b", other: "#ff8080" };
const CLEARANCE = 3; // screen pixels between an object and its outline, which must not hide it
const REACH = 12; // a click this near a small object chooses it
const DRAG = 4; // a pointer that moves less than this has clicked
const MOST_NAMES = 150;
const MOST_ZOOM = 40;

class Stage {
  // `onClick` gets a point in source pixels and the object there. `onBox` gets a dragged box.
  constructor(canvas, { onClick, onBox }) {
    Object.assign(this, { canvas, onClick, onBox, drawsBoxes: false, objects: [] });
    this.scene = { image: null, objects: [], trails: [], marks: [] };
    this.frameAll();
    canvas.onpointerdown = (event) => this.press(event);
    canvas.onpointermove = (event) => this.move(event);
    canvas.onpointerup = (event) => this.release(event);
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-clamp(event.deltaY, -100, 100) / 400), [event.offsetX, event.offsetY]);
    };
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  // Screen pixels in a source pixel's height, when a part of the frame of this size just fits.
  fit(width, height) {
    return Math.min(
      this.canvas.clientWidth / (width * run.aspect),
      this.canvas.clientHeight / height,
    );
  }

  get scales() {
    const scale = this.zoom * this.fit(...run.size);
    return [scale * run.aspect, scale];
  }

  get middle() {
    return [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2];
  }

  toScreen(point) {
    const { scales, middle } = this;
    return point.map((each, axis) => (each - this.centre[axis]) * scales[axis] + middle[axis]);
  }

  toSource(point) {
    const { scales, middle } = this;
    return point.map((each, axis) => (each - middle[axis]) / scales[axis] + this.centre[axis]);
  }

  // Keeps the picture on the canvas, and centred along a side on which it all fits.
  look(centre, zoom) {
    this.zoom = clamp(zoom, 1, Math.max(MOST_ZOOM / this.fit(...run.size), 1));
    this.centre = centre.map((each, axis) => {
      const half = Math.min(this.middle[axis] / this.scales[axis], run.size[axis] / 2);
      return clamp(each, half, run.size[axis] - half);
    });
    this.draw();
  }

  frameAll() {
    this.look([0, 0], 1);
  }

  // Shows some points, with room round them for objects of this length.
  frameAround(points, length) {
    const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
    const ranges = [xs, ys].map((values) => [Math.min(...values), Math.max(...values)]);
    const sides = ranges.map(([low, high]) => Math.max(high - low + 2.5 * length, 4 * length, 64));
    this.look(
      ranges.map(([low, high]) => (low + high) / 2),
      this.fit(...sides) / this.fit(...run.size),
    );
  }

  zoomBy(factor, about = this.middle) {
    const fixed = this.toSource(about);
    const before = this.zoom;
    this.look(this.centre, before * factor);
    const moved = this.toSource(about);
    this.look(
      this.centre.map((each, axis) => each + fixed[axis] - moved[axis]),
      this.zoom,
    );
  }

  // The nearest of the objects whose outlines hold a place on the screen, or are within reach of it.
  objectAt([x, y]) {
    const measured = this.objects.map((object) => {
      const [dx, dy] = [x - object.at[0], y - object.at[1]];
      const [cos, sin] = [Math.cos(object.angle), Math.sin(object.angle)];
      const depth = Math.hypot(
        (dx * cos + dy * sin) / object.radii[0],
        (dy * cos - dx * sin) / object.radii[1],
      );
      return { object, depth, distance: Math.hypot(dx, dy) };
    });
    const near = measured.filter(({ depth, distance }) => depth <= 1 || distance <= REACH);
    return near.sort((one, other) => one.distance - other.distance)[0]?.object;
  }

  press(event) {
    const from = [event.offsetX, event.offsetY];
    const pans = !this.drawsBoxes || event.button !== 0 || event.shiftKey;
    this.drag = { from, to: from, pans, centre: this.centre, moved: false };
    this.canvas.setPointerCapture(event.pointerId);
  }

  move(event) {
    const to = [event.offsetX, event.offsetY];
    const { drag } = this;
    this.hovered = this.objectAt(to)?.id;
    if (drag) {
      drag.to = to;
      drag.moved ||= Math.hypot(to[0] - drag.from[0], to[1] - drag.from[1]) > DRAG;
    }
    if (drag?.moved && drag.pans) {
      this.look(
        drag.centre.map((each, axis) => each - (to[axis] - drag.from[axis]) / this.scales[axis]),
        this.zoom,
      );
    } else {
      this.draw();
    }
  }

  release(event) {
    const { drag } = this;
    this.drag = null;
    if (drag && !drag.moved && event.button === 0) {
      this.onClick(this.toSource(drag.from), this.objectAt(drag.from), event.shiftKey);
    } else if (drag?.moved && !drag.pans) {
      this.onBox(this.toSource(drag.from), this.toSource(drag.to));
    }
    this.draw();
  }

  show(scene) {
    this.scene = scene;
    this.draw();
  }

  draw() {
    const pen = penFor(this.canvas);
    const { image, objects, trails, marks } = this.scene;
    const [across, down] = this.scales;
    if (image)
      pen.drawImage(image, ...this.toScreen([0, 0]), run.size[0] * across, run.size[1] * down);
    this.objects = objects
      .map((object) => this.place(object))
      .filter(({ bounds }) => this.isVisible(bounds));
    trails.forEach((trail) => this.drawTrail(pen, trail));
    this.objects.forEach((object) => this.drawOutline(pen, object));
    this.drawNames(pen);
    marks.forEach((mark) => this.drawMark(pen, mark));
    if (this.drag?.moved && !this.drag.pans) {
      const { from, to } = this.drag;
      Object.assign(pen, { strokeStyle: "white", lineWidth: 1.5 });
      pen.strokeRect(...from, to[0] - from[0], to[1] - from[1]);
    }
    this.canvas.style.cursor = this.drawsBoxes ? "crosshair" : this.hovered ? "pointer" : "grab";
  }

  // An object with its ellipse on the screen, and that ellipse's upright bounds.
  place(object) {
    const [across, down] = this.scales;
    const at = this.toScreen([object.x, object.y]);
    const radii = [object.width * across, object.height * down].map((side) => side / 2 + CLEARANCE);
    const [cos, sin] = [Math.cos(object.angle), Math.sin(object.angle)];
    const wide = Math.hypot(radii[0] * cos, radii[1] * sin);
    const high = Math.hypot(radii[0] * sin, radii[1] * cos);
    return {
      ...object,
      at,
      radii,
      bounds: [at[0] - wide, at[1] - high, at[0] + wide, at[1] + high],
    };
  }

  isVisible(bounds) {
    return overlap(bounds, [0, 0, this.canvas.clientWidth, this.canvas.clientHeight]);
  }

  drawTrail(pen, { id, points }) {
    Object.assign(pen, { strokeStyle: colourOf(id), lineWidth: 1.5 });
    pen.beginPath();
    points.forEach((point) => pen.lineTo(...this.toScreen(point)));
    pen.stroke();
  }

  drawOutline(pen, { id, at, radii, angle, filled, chosen }) {
    pen.setLineDash(filled ? [6, 6] : []);
    pen.beginPath();
    pen.ellipse(...at, ...radii, angle, 0, 2 * Math.PI);
    strokeWithEdge(pen, colourOf(id), chosen ? 3.5 : 1.3);
    pen.setLineDash([]);
  }

  // Each name stands beside its object, on a side where it covers nothing. If there is no such side,
  // it is shown only while the object is chosen or pointed at, and then as bare text.
  drawNames(pen) {
    const needed = (object) => object.chosen || object.id === this.hovered;
    const taken = this.objects.map((object) => object.bounds);
    const others =
      this.objects.length > MOST_NAMES ? [] : this.objects.filter((object) => !needed(object));
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    Object.assign(pen, {
      textBaseline: "top",
      lineJoin: "round",
      lineWidth: 3,
      strokeStyle: "black",
    });
    for (const object of [...this.objects.filter(needed), ...others]) {
      const size = object.chosen ? 16 : 12;
      pen.font = `bold ${size}px system-ui, sans-serif`;
      const span = pen.measureText(object.id).width;
      const [left, top, right, bottom] = object.bounds;
      const [x, y] = [object.at[0] - span / 2, object.at[1] - size / 2];
      const corners = [
        [x, top - size - 2],
        [x, bottom + 3],
        [right + 3, y],
        [left - span - 3, y],
      ];
      const places = corners
        .map(([from, to]) => [clamp(from, 0, width - span), clamp(to, 0, height - size)])
        .map(([from, to]) => [from, to, from + span, to + size]);
      const free = places.find((place) => !taken.some((other) => overlap(place, other)));
      const place = free ?? (needed(object) ? places[0] : null);
      if (!place) continue;
      taken.push(place);
      pen.fillStyle = colourOf(object.id);
      pen.strokeText(object.id, place[0], place[1]);
      pen.fillText(object.id, place[0], place[1]);
    }
  }

  // A box, or a ring for a click. A learned example that is not marked has no label.
  drawMark(pen, { box: [x, y, width, height], label }) {
    const [across, down] = this.scales;
    const corner = this.toScreen([x, y]);
    pen.beginPath();
    if (width) pen.rect(...corner, width * across, height * down);
    else pen.arc(...corner, 7, 0, 2 * Math.PI);
    pen.setLineDash(label ? [] : [3, 3]);
    strokeWithEdge(pen, MARK_COLOURS[label] ?? "white", 2);
    pen.setLineDash([]);
  }
}

// The dark edge lets a pale line show on a light ground.
function strokeWithEdge(pen, colour, width) {
  Object.assign(pen, { strokeStyle: "#00000080", lineWidth: width + 1.5 });
  pen.stroke();
  Object.assign(pen, { strokeStyle: colour, lineWidth: width });
  pen.stroke();
}

function overlap(one, other) {
  return one[0] < other[2] && other[0] < one[2] && one[1] < other[3] && other[1] < one[3];
}
