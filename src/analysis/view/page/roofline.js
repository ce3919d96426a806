// The roofline: each kernel's speed against its operations a byte, under what the GPU allows.
"use strict";

const PIPE_COLOURS = { fp32: "compute", fp64: "copy", tensor: "communication" };
const LABELLED_KERNELS = 6;

function withPrefix(value, unit) {
  const power = Math.min(Math.max(Math.floor(Math.log10(value) / 3 + 1e-9), 0), 6);
  return `${Number((value / 1000 ** power).toPrecision(3))} ${["", "k", "M", "G", "T", "P", "E"][power]}${unit}`;
}

function rooflineKernels(table) {
  const cell = (row, key) => row[table.columns.findIndex((column) => column.key === key)] ?? [];
  return table.rows
    .map((row) => ({
      name: cell(row, "name")[0],
      pipe: cell(row, "pipe")[0],
      ns: cell(row, "total_ns")[1],
      intensity: cell(row, "flops_per_byte")[1],
      flops: cell(row, "flops_per_second")[1],
      share: cell(row, "share_of_roof")[0],
      peak: cell(row, "peak_flops_per_second")[1],
      bandwidth: cell(row, "peak_bytes_per_second")[1],
    }))
    .filter((kernel) => kernel.intensity > 0 && kernel.flops > 0);
}

// A logarithmic axis of whole decades round the values.
function decades(values) {
  const powers = values.filter((value) => value > 0 && value < Infinity).map(Math.log10);
  const [low, high] = [Math.floor(Math.min(...powers) - 0.1), Math.ceil(Math.max(...powers) + 0.1)];
  const step = Math.ceil((high - low) / 12);
  const ticks = Array.from({ length: Math.floor((high - low) / step) + 1 }, (_, index) => 10 ** (low + index * step));
  return { first: 10 ** low, last: 10 ** high, ticks, place: (value) => (Math.log10(value) - low) / (high - low) };
}

function strokeThrough(pen, name, width, points) {
  pen.strokeStyle = colour(name);
  pen.lineWidth = width;
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.stroke();
}

function labelKernels(pen, kernels, width) {
  const taken = [];
  pen.fillStyle = colour("text");
  for (const kernel of kernels.slice(0, LABELLED_KERNELS)) {
    const text = kernel.name.replace(/^void /, "").split(/[<(]/)[0].split("::").pop().slice(0, 32);
    const size = pen.measureText(text).width;
    const right = kernel.x + kernel.radius + 4;
    const [x, y] = [right + size < width ? right : kernel.x - kernel.radius - 4 - size, kernel.y + 6];
    if (taken.some((other) => Math.abs(other.y - y) < 12 && x < other.x + other.size && other.x < x + size)) continue;
    taken.push({ x, y, size });
    pen.fillText(text, x, y);
  }
}

function roofline(box, table) {
  const kernels = rooflineKernels(table);
  if (!kernels.length) return;
  const [left, top, plot] = [84, 12, 340];
  // Peaks follow the clock, which varies a little: the longest kernel's stand for all.
  const bandwidth = kernels.find((kernel) => kernel.bandwidth > 0)?.bandwidth;
  const pipes = Object.keys(PIPE_COLOURS).filter((pipe) => kernels.some((kernel) => kernel.pipe === pipe));
  const roofs = pipes.map((pipe) => kernels.find((kernel) => kernel.pipe === pipe && kernel.peak > 0)).filter(Boolean);
  const across = decades([...kernels.map((kernel) => kernel.intensity), ...roofs.map((roof) => (3 * roof.peak) / bandwidth)]);
  const up = decades([...kernels.map((kernel) => kernel.flops), ...roofs.map((roof) => roof.peak)]);
  const longest = Math.max(...kernels.map((kernel) => kernel.ns), 1);
  const canvas = add(box, "canvas");
  canvas.ariaLabel = `Roofline of ${kernels.length} kernels`;
  paintedCanvas(canvas, top + plot + 38, (pen, width) => {
    const x = (intensity) => left + across.place(intensity) * (width - left - 24);
    const y = (flops) => top + (1 - up.place(flops)) * plot;
    pen.fillStyle = colour("faint");
    for (const tick of up.ticks) {
      strokeThrough(pen, "line", 1, [[left, y(tick)], [x(across.last), y(tick)]]);
      pen.fillText(withPrefix(tick, "flop/s"), 0, y(tick));
    }
    pen.textAlign = "center";
    for (const tick of across.ticks) {
      strokeThrough(pen, "line", 1, [[x(tick), top], [x(tick), top + plot]]);
      pen.fillText(Number(tick.toPrecision(1)).toLocaleString("en", { maximumFractionDigits: 12 }), x(tick), top + plot + 12);
    }
    pen.fillText("operations for each byte of memory traffic", (left + width) / 2, top + plot + 30);
    pen.textAlign = "right";
    for (const { pipe, peak } of roofs) {
      const ridge = bandwidth ? Math.max(peak / bandwidth, across.first) : across.first;
      const foot = Math.max(across.first, up.first / bandwidth);
      if (bandwidth) strokeThrough(pen, "faint", 2, [[x(foot), y(foot * bandwidth)], [x(ridge), y(ridge * bandwidth)]]);
      strokeThrough(pen, PIPE_COLOURS[pipe], 2, [[x(ridge), y(peak)], [x(across.last), y(peak)]]);
      pen.fillStyle = colour(PIPE_COLOURS[pipe]);
      pen.fillText(`${pipe}: ${withPrefix(peak, "flop/s")}`, x(across.last) - 4, y(peak) + (pipe === "fp64" ? 10 : -9));
    }
    pen.textAlign = "left";
    pen.globalAlpha = 0.75;
    for (const kernel of kernels) {
      Object.assign(kernel, { x: x(kernel.intensity), y: y(kernel.flops), radius: 3 + 8 * Math.sqrt(kernel.ns / longest) });
      pen.fillStyle = colour(PIPE_COLOURS[kernel.pipe]);
      pen.beginPath();
      pen.arc(kernel.x, kernel.y, kernel.radius, 0, 2 * Math.PI);
      pen.fill();
    }
    pen.globalAlpha = 1;
    labelKernels(pen, kernels, width);
  });
  tooltip(canvas, (x, y) => {
    const kernel = kernels.findLast((each) => Math.hypot(each.x - x, each.y - y) <= each.radius + 2);
    const figures = kernel && [`${withPrefix(kernel.flops, "flop/s")} at ${kernel.intensity.toPrecision(3)} flop/byte`, duration(kernel.ns)];
    return kernel && [kernel.name, ...figures, kernel.share ? `${kernel.share} of its roof` : ""].join("\n").trim();
  });
  const slope = bandwidth ? [[`memory: ${withPrefix(bandwidth, "B/s")}`, "faint"]] : [];
  legend(box, [...slope, ...pipes.map((pipe) => [`mostly ${pipe}`, PIPE_COLOURS[pipe]])]);
}
