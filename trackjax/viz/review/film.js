// Exact frames from the run's video, whose nth frame lies at n / rate seconds.

const packedVideo = byId("video").textContent;
const VIDEO = packedVideo
  ? URL.createObjectURL(new Blob([fromBase64(packedVideo)], { type: "video/mp4" }))
  : run.video.file;
const NO_VIDEO = packedVideo
  ? "This browser cannot play H.264 video, so there is no picture."
  : `There is no picture, since this run's ${run.video.file} is not beside the page, or this browser cannot play H.264 video.`;
// For a browser that does not say which frame it holds. By then, it has the new one.
const PATIENCE_MS = 1000;

class Film {
  constructor() {
    this.video = element("video", { muted: true, preload: "auto", src: VIDEO });
    this.failed = false;
    this.watch();
    this.ready = this.settled("loadeddata").then(() => {
      this.failed ||= Math.round(this.video.duration * run.video.rate) !== COUNT;
    });
  }

  // Keeps `held`, the index of the frame that the video would now draw.
  watch() {
    this.video.requestVideoFrameCallback?.((_, { mediaTime }) => {
      this.held = Math.round(mediaTime * run.video.rate);
      this.onHeld?.();
      this.watch();
    });
  }

  settled(event) {
    return new Promise((resolve) => {
      this.video[`on${event}`] = resolve;
      this.video.onerror = () => {
        this.failed = true;
        resolve();
      };
    });
  }

  // Goes to the middle of a frame's time, where no rounding can give its neighbour.
  async seek(index) {
    await this.ready;
    if (this.failed) return;
    const arrived = this.settled("seeked");
    this.video.currentTime = (index + 0.5) / run.video.rate;
    await arrived;
    // A browser may say that it has arrived while it still holds the frame before.
    await new Promise((resolve) => {
      this.onHeld = () => (this.failed || this.held === index) && resolve();
      this.onHeld();
      setTimeout(resolve, PATIENCE_MS);
    });
  }

  // Draws a part of the frame, given in source pixels, into a rectangle of a canvas.
  draw(pen, part, rectangle) {
    if (!this.failed)
      pen.drawImage(this.video, ...part.map((each) => each * run.video.scale), ...rectangle);
  }
}
