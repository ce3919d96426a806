// The overview: a strip of how busy each GPU was, and under it the slices that the file could hold.
"use strict";

const ACTIVITIES = [["compute", "compute"], ["communication", "communication"], ["copies", "copy"]];
const SLICE_COLOURS = ["compute", "communication", "copy", "marker"];
const FAINTEST = 0.2;
const [GUTTER, AXIS, STRIP, LEVEL, MOST_LEVELS, MOST_HEIGHT] = [210, 22, 34, 16, 5, 12000];

// Running sums make the mean of any range of slots one subtraction.
function stripRow(gpu, { levels }) {
  const slots = gpu.slots.length / ACTIVITIES.length;
  const sums = ACTIVITIES.map((_, activity) => {
    const sum = new Float64Array(slots + 1);
    for (let slot = 0; slot < slots; slot++)
      sum[slot + 1] = sum[slot] + levels.indexOf(gpu.slots[slot * ACTIVITIES.length + activity]) / (levels.length - 1);
    return sum;
  });
  return { name: gpu.name, process: gpu.process, height: STRIP, sums };
}

function sliceRow(track, { names }) {
  const ends = [];
  const slices = track.slices
    .map(([start, length, name, activity]) => ({ start, end: start + length, name: names[name], activity }))
    .sort((a, b) => a.start - b.start || b.end - a.end);
  for (const slice of slices) {
    const free = ends.findIndex((end) => end <= slice.start);
    slice.level = free >= 0 ? free : Math.min(ends.length, MOST_LEVELS - 1);
    ends[slice.level] = Math.max(slice.end, ends[slice.level] ?? slice.end);
  }
  return { name: track.name, process: track.process, gpu: track.gpu, height: ends.length * LEVEL, slices };
}

// Each process has its markers, then each of its GPUs with that GPU's streams.
function timelineRows(timeline) {
  const strips = timeline.gpus.map((gpu, index) => ({ ...stripRow(gpu, timeline), gpu: index }));
  const rows = [...strips, ...timeline.tracks.map((track) => sliceRow(track, timeline))];
  let top = AXIS;
  rows.sort((a, b) => a.process - b.process || a.gpu - b.gpu);
  for (const row of rows) {
    row.top = top;
    top += row.height + 5;
  }
  return rows.filter((row) => row.top + row.height < MOST_HEIGHT);
}

function busyShares(row, slotNs, from, to) {
  return row.sums.map((sum) => {
    const upTo = (time) => {
      const slot = Math.min(Math.max(time / slotNs, 0), sum.length - 1);
      const whole = Math.min(Math.floor(slot), sum.length - 2);
      return sum[whole] + (slot - whole) * (sum[whole + 1] - sum[whole]);
    };
    return ((upTo(to) - upTo(from)) * slotNs) / (to - from);
  });
}

function paintStrip(pen, row, view, slotNs) {
  const fills = ACTIVITIES.map(([, name]) => colour(name));
  pen.fillStyle = colour("page");
  pen.fillRect(GUTTER, row.top, view.width - GUTTER, STRIP);
  for (let x = GUTTER; x < view.width; x++) {
    let bottom = row.top + STRIP;
    busyShares(row, slotNs, view.timeAt(x), view.timeAt(x + 1)).forEach((share, activity) => {
      pen.fillStyle = fills[activity];
      pen.fillRect(x, (bottom -= share * STRIP), 1, share * STRIP);
    });
  }
}

function writeWithin(pen, text, x, y, width) {
  pen.save();
  pen.beginPath();
  pen.rect(x, y - LEVEL / 2, width, LEVEL);
  pen.clip();
  pen.fillText(text, x, y);
  pen.restore();
}

function paintSlices(pen, row, view) {
  const fills = SLICE_COLOURS.map(colour);
  const pixels = new Map();
  for (const slice of row.slices) {
    if (slice.end < view.from || slice.start > view.to) continue;
    const left = Math.max(view.xAt(slice.start), GUTTER);
    const width = Math.min(view.xAt(slice.end), view.width) - left;
    const top = row.top + slice.level * LEVEL;
    if (width < 1) {
      const key = `${Math.floor(left)} ${top} ${slice.activity}`;
      pixels.set(key, (pixels.get(key) ?? 0) + width);
      continue;
    }
    pen.fillStyle = fills[slice.activity];
    pen.fillRect(left, top, width - 0.5, LEVEL - 1);
    pen.fillStyle = "#fff";
    if (width > 36) writeWithin(pen, slice.name, left + 3, top + LEVEL / 2, width - 6);
  }
  // Slices thinner than a pixel shade it by what they cover, or an idle stream would look full.
  for (const [key, covered] of pixels) {
    const [x, top, activity] = key.split(" ").map(Number);
    pen.fillStyle = fills[activity];
    pen.globalAlpha = Math.min(FAINTEST + covered, 1);
    pen.fillRect(x, top, 1, LEVEL - 1);
  }
  pen.globalAlpha = 1;
}

function paintAxis(pen, view, height) {
  const tick = tickSize(view.to - view.from, (view.width - GUTTER) / 110);
  for (let index = Math.ceil(view.from / tick), drawn = 0; drawn < 100; index++, drawn++) {
    const x = view.xAt(index * tick);
    pen.fillStyle = colour("line");
    pen.fillRect(x, 2, 1, height);
    pen.fillStyle = colour("faint");
    pen.fillText(duration(index * tick, tick), x + 4, 9);
  }
}

function describePoint(rows, view, slotNs, x, y) {
  const row = rows.find(({ top, height }) => y >= top && y < top + height);
  if (!row || x < GUTTER) return row?.name;
  const [from, to] = [view.timeAt(x - 1), view.timeAt(x + 1)];
  if (row.sums) {
    const shares = busyShares(row, slotNs, from, to);
    return ACTIVITIES.map(([label], index) => `${label} ${(100 * shares[index]).toFixed(0)}%`).join("\n");
  }
  const level = Math.floor((y - row.top) / LEVEL);
  const slice = row.slices.find((each) => each.level === level && each.start <= to && each.end >= from);
  return slice && `${slice.name}\n${duration(slice.end - slice.start)}, from ${duration(slice.start, to - from)}`;
}

function steer(canvas, view, show) {
  const zoom = (factor, time) => {
    const bounded = Math.max(factor, 20 / (view.to - view.from));
    show(time - (time - view.from) * bounded, time + (view.to - time) * bounded);
  };
  const pan = (pixels) => show(view.timeAt(GUTTER + pixels), view.timeAt(view.width + pixels));
  const middle = () => (view.from + view.to) / 2;
  const keys = {
    "+": () => zoom(0.5, middle()),
    "-": () => zoom(2, middle()),
    ArrowLeft: () => pan(-100),
    ArrowRight: () => pan(100),
  };
  canvas.tabIndex = 0;
  canvas.addEventListener("keydown", (event) => keys[event.key]?.());
  canvas.addEventListener("wheel", (event) => {
    if (event.offsetX < GUTTER) return;
    event.preventDefault();
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX);
    else zoom(Math.exp(event.deltaY / 400), view.timeAt(event.offsetX));
  });
  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  canvas.addEventListener("pointermove", (event) => event.buttons && pan(-event.movementX));
}

function drawTimeline(timeline) {
  const rows = timelineRows(timeline);
  if (!rows.length) return;
  const box = section("timeline", "Timeline", "scroll to zoom, drag to move");
  const reset = add(box.firstChild, "button", "", "Show all");
  const canvas = add(add(box, "div", "scroll"), "canvas");
  const height = rows.at(-1).top + rows.at(-1).height;
  const span = Math.max(timeline.span_ns, 1);
  const view = {
    from: 0,
    to: span,
    xAt: (time) => GUTTER + ((time - view.from) / (view.to - view.from)) * (view.width - GUTTER),
    timeAt: (x) => view.from + ((x - GUTTER) / (view.width - GUTTER)) * (view.to - view.from),
  };
  const repaint = paintedCanvas(canvas, height, (pen, width) => {
    view.width = Math.max(width, GUTTER + 1);
    canvas.setAttribute("aria-label", `From ${duration(view.from)} to ${duration(view.to)}`);
    paintAxis(pen, view, height);
    for (const row of rows) {
      const indent = row.slices && row.gpu >= 0 ? 12 : 0;
      if (row.sums) paintStrip(pen, row, view, timeline.slot_ns);
      else paintSlices(pen, row, view);
      pen.fillStyle = colour(row.sums ? "text" : "faint");
      writeWithin(pen, row.name, indent, row.top + (row.sums ? STRIP : LEVEL) / 2, GUTTER - 8 - indent);
    }
  });
  const show = (from, to) => {
    const length = Math.min(to - from, span);
    view.from = Math.min(Math.max(from, 0), span - length);
    view.to = view.from + length;
    repaint();
  };
  reset.addEventListener("click", () => show(0, span));
  steer(canvas, view, show);
  tooltip(canvas, (x, y) => describePoint(rows, view, timeline.slot_ns, x, y));
  legend(box, [...ACTIVITIES, ["markers", "marker"]]);
  const drawn = rows.reduce((count, row) => count + (row.slices?.length ?? 0), 0);
  if (drawn < timeline.slices_seen) {
    const counts = `${drawn.toLocaleString("en")} of ${timeline.slices_seen.toLocaleString("en")} slices`;
    const strips = `The GPU strips count them all, in slots of ${duration(timeline.slot_ns)}`;
    add(box, "p", "more", `Only the longest ${counts} are drawn. ${strips}. Use --steps or --time for detail.`);
  }
}
