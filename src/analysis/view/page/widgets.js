// What the figures share. Text from a trace only ever reaches the page as textContent or on a canvas.
"use strict";

const report = JSON.parse(document.getElementById("data").textContent);

function add(parent, tag, className, text) {
  const element = parent.appendChild(document.createElement(tag));
  if (className) element.className = className;
  if (text !== undefined) element.textContent = text;
  return element;
}

function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

// `resolution` is the smallest difference that has to show.
function duration(ns, resolution = Math.abs(ns) / 1000) {
  if (!ns) return "0";
  const units = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];
  const [scale, unit] = units.find(([size]) => Math.abs(ns) >= size) ?? units[3];
  const decimals = Math.min(Math.max(Math.ceil(Math.log10(scale / resolution) - 1e-9), 0), Math.log10(scale));
  return `${(ns / scale).toFixed(decimals)} ${unit}`;
}

// A round distance between about `count` ticks.
function tickSize(range, count) {
  const rough = Math.max(range / count, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= rough);
}

function legend(parent, entries) {
  const box = add(parent, "div", "legend");
  for (const [label, name] of entries) {
    const entry = add(box, "span");
    add(entry, "i").style.background = `var(--${name})`;
    entry.append(label);
  }
}

function tooltip(element, describe) {
  const tip = document.getElementById("tip");
  element.addEventListener("pointerleave", () => (tip.hidden = true));
  element.addEventListener("pointermove", (event) => {
    tip.textContent = describe(event.offsetX, event.offsetY) ?? "";
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
  });
}

// Returns a function that paints the canvas again, as a change of size or theme also does.
function paintedCanvas(canvas, height, paint) {
  const repaint = () => {
    const width = canvas.clientWidth;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    paint(pen, width);
  };
  canvas.style.height = `${height}px`;
  new ResizeObserver(repaint).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaint);
  repaint();
  return repaint;
}

function section(key, title, remark) {
  const box = add(document.getElementById("main"), "section");
  const heading = add(box, "div", "heading");
  box.id = key;
  add(heading, "h2", "", title);
  add(heading, "span", "remark", remark);
  add(document.getElementById("contents"), "a", "", title).href = `#${key}`;
  return box;
}
