// Exact frames from the run's video, whose nth frame lies at n / rate seconds.

const packedVideo = byId("video").textContent;
const VIDEO = packedVideo
  ? URL.createObjectURL(new Blob([fromBase64(packedVideo)], { type: "video/mp4" }))
  : run.video.file;
const NO_VIDEO = packedVideo
  ? "This browser cannot play H.264 video, so there is no picture."
  : `There is no picture, since this run's ${run.video.file} is not beside the page, or this browser cannot play H.264 video.`;

class Film {
  constructor() {
    this.video = element("video", { muted: true, preload: "auto", src: VIDEO });
    this.failed = false;
    this.ready = this.settled("loadeddata").then(() => {
      this.failed ||= Math.round(this.video.duration * run.video.rate) !== COUNT;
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
  }

  // Draws a part of the frame, given in source pixels, into a rectangle of a canvas.
  draw(pen, part, rectangle) {
    if (!this.failed) pen.drawImage(this.video, ...part.map((each) => each * run.video.scale), ...rectangle);
  }
}
