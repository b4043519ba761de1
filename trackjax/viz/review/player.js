// Which frame is shown. Its picture, rows and number change together, once all have arrived.

const TRAIL_FRAMES = 20;
const MOMENT_MS = 160;
const PLAY_MS = 40;

class Player {
  constructor(onFrame) {
    Object.assign(this, {
      onFrame,
      film: new Film(),
      wanted: FIRST,
      shown: null,
      loop: null,
      playing: false,
    });
    const [width, height] = run.size.map((side) => Math.round(side * run.video.scale));
    // The video moves on while it seeks, so the frame that is shown is a copy.
    this.image = element("canvas", { width, height });
  }

  go(frame) {
    this.wanted = nearestFrame(frame);
    if (!this.busy) this.fetch();
  }

  async fetch() {
    this.busy = true;
    while (this.shown?.frame !== this.wanted) {
      const frame = this.wanted;
      const [past] = await Promise.all([
        rowsBetween(frame - TRAIL_FRAMES * STEP, frame),
        this.film.seek(indexOf(frame)),
      ]);
      this.film.draw(
        this.image.getContext("2d"),
        [0, 0, ...run.size],
        [0, 0, this.image.width, this.image.height],
      );
      this.shown = { frame, past, rows: past.filter((row) => row.frame === frame) };
      this.onFrame();
    }
    this.busy = false;
  }

  // Plays to the end, or round and round the `loop`'s first and last frames.
  play() {
    clearInterval(this.timer);
    this.playing = true;
    this.timer = setInterval(
      () => {
        if (this.busy) return;
        const next = this.wanted + STEP;
        if (this.loop) this.go(next > this.loop[1] ? this.loop[0] : next);
        else if (next <= LAST) this.go(next);
        else this.pause();
      },
      this.loop ? MOMENT_MS : PLAY_MS,
    );
  }

  pause() {
    if (!this.playing) return;
    clearInterval(this.timer);
    this.playing = false;
    if (this.shown) {
      this.wanted = this.shown.frame;
      this.onFrame();
    }
  }
}
