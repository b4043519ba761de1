// The tracks as bars over time, under ticks for the moments. The wheel zooms it.

const TICKS_HEIGHT = 8;
const AXIS_HEIGHT = 15;
const MOST_LANE_HEIGHT = 16;
const FEWEST_SHOWN = 20;

class Timeline {
  // `onSeek` gets a frame, and the identity whose bar was clicked, if one was.
  constructor(canvas, onSeek) {
    Object.assign(this, {
      canvas,
      start: 0,
      span: COUNT,
      bars: [],
      ticks: [],
      chosen: [],
      frame: FIRST,
    });
    this.backdrop = element("canvas");
    const seek = (event) => onSeek(this.frameAt(event.offsetX));
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      seek(event);
    };
    canvas.onpointermove = (event) => {
      const bar = this.barAt(event);
      canvas.title = `${bar ? `Track ${bar.id}, ` : ""}frame ${this.frameAt(event.offsetX)}. The wheel zooms, and a double click chooses a track.`;
      if (canvas.hasPointerCapture(event.pointerId)) seek(event);
    };
    canvas.ondblclick = (event) => onSeek(this.frameAt(event.offsetX), this.barAt(event)?.id);
    canvas.onwheel = (event) => {
      event.preventDefault();
      const share = event.offsetX / canvas.clientWidth;
      const span = clamp(
        this.span * Math.exp(clamp(event.deltaY, -100, 100) / 200),
        Math.min(FEWEST_SHOWN, COUNT),
        COUNT,
      );
      this.cover(this.start + share * (this.span - span), span);
    };
    new ResizeObserver(() => this.paint()).observe(canvas);
  }

  // Where a frame's time begins.
  xOf(frame) {
    return (((frame - FIRST) / STEP - this.start) / this.span) * this.canvas.clientWidth;
  }

  frameAt(x) {
    return frameAt(
      clamp(Math.floor(this.start + (x / this.canvas.clientWidth) * this.span), 0, COUNT - 1),
    );
  }

  barAt({ offsetX, offsetY }) {
    const lane = Math.floor((offsetY - TICKS_HEIGHT) / this.laneHeight);
    const frame = this.frameAt(offsetX);
    return this.bars.find((bar) => bar.lane === lane && bar.first <= frame && frame <= bar.last);
  }

  cover(start, span) {
    Object.assign(this, { start: clamp(start, 0, COUNT - span), span });
    this.paint();
  }

  // Each track takes the first lane that is free when it begins. `ticks` have a frame and a colour.
  show(tracks, ticks) {
    const lives = [...tracks].map(([id, own]) => ({
      id,
      own,
      first: own[0].first,
      last: own.at(-1).last,
    }));
    const laneEnds = [];
    this.bars = inOrder(lives).map((life) => {
      const free = laneEnds.findIndex((end) => end < life.first);
      const lane = free < 0 ? laneEnds.length : free;
      laneEnds[lane] = life.last;
      return { ...life, lane };
    });
    Object.assign(this, { ticks, lanes: laneEnds.length });
    this.paint();
  }

  get laneHeight() {
    return Math.min(
      (this.canvas.clientHeight - TICKS_HEIGHT - AXIS_HEIGHT) / (this.lanes || 1),
      MOST_LANE_HEIGHT,
    );
  }

  // Draws what changes seldom, since a long run may have very many bars.
  paint() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const pen = penFor(this.backdrop, width, height);
    pen.fillStyle = "#0d0e10";
    pen.fillRect(0, TICKS_HEIGHT, width, height - TICKS_HEIGHT - AXIS_HEIGHT);
    pen.globalAlpha = this.laneHeight < 3 ? 0.4 : 0.65; // so that the chosen ones stand out
    this.bars.forEach((bar) => this.drawBar(pen, bar));
    pen.globalAlpha = 1;
    for (const { frame, colour } of this.ticks) {
      pen.fillStyle = colour;
      pen.fillRect(this.xOf(frame + STEP / 2) - 1, 0, 2, TICKS_HEIGHT - 2);
    }
    this.drawAxis(pen, width, height);
    this.draw();
  }

  drawBar(pen, { id, own, lane, first, last }, least = 0) {
    if (this.xOf(last + STEP) < 0 || this.xOf(first) > this.canvas.clientWidth) return;
    const top = TICKS_HEIGHT + lane * this.laneHeight;
    const height = Math.max(this.laneHeight * 0.8, least);
    pen.fillStyle = colourOf(id);
    for (const stretch of own) {
      const [left, right] = [this.xOf(stretch.first), this.xOf(stretch.last + STEP)];
      pen.fillRect(left, top, Math.max(right - left, 1), height);
    }
    const left = Math.max(this.xOf(first), 0) + 3;
    if (height >= 9 && this.xOf(own[0].last) - left > 8 * String(id).length) {
      Object.assign(pen, {
        fillStyle: "black",
        font: "bold 10px system-ui, sans-serif",
        textBaseline: "middle",
      });
      pen.fillText(id, left, top + height / 2 + 1);
    }
  }

  drawAxis(pen, width, height) {
    const least = Math.max((this.span * STEP * 70) / width, STEP);
    const power = 10 ** Math.floor(Math.log10(least));
    const gap = power * [1, 2, 5, 10].find((each) => each * power >= least);
    Object.assign(pen, {
      fillStyle: "#a3a9b3",
      font: "11px system-ui, sans-serif",
      textBaseline: "bottom",
    });
    for (
      let frame = Math.ceil(this.frameAt(0) / gap) * gap;
      frame <= this.frameAt(width);
      frame += gap
    ) {
      const x = this.xOf(frame + STEP / 2);
      pen.fillRect(x, height - AXIS_HEIGHT, 1, 5);
      pen.fillText(frame, x + 3, height);
    }
  }

  point(frame, chosen) {
    Object.assign(this, { frame, chosen });
    const x = this.xOf(frame + STEP / 2);
    if (x < 0 || x > this.canvas.clientWidth) this.cover(indexOf(frame) - this.span / 2, this.span);
    else this.draw();
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const pen = penFor(this.canvas);
    if (this.backdrop.width) pen.drawImage(this.backdrop, 0, 0, width, height);
    this.bars
      .filter((bar) => this.chosen.includes(bar.id))
      .forEach((bar) => this.drawBar(pen, bar, 4));
    pen.fillStyle = "white";
    pen.fillRect(this.xOf(this.frame + STEP / 2) - 1, 0, 2, height - AXIS_HEIGHT + 4);
  }
}
