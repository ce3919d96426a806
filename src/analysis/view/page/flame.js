// The call tree as a flame graph, callers on top. A click zooms in; a click on the top row, out.
"use strict";

function flameGraph(box, table) {
  const ROW = 18;
  const index = (key) => table.columns.findIndex((column) => column.key === key);
  const [total, thread, pid] = ["total_ns", "thread", "pid"].map(index);
  const everything = { name: "all threads", ns: 0, children: [] };
  const threads = new Map();
  const path = [];
  table.rows.forEach((row, number) => {
    const depth = table.depths[number];
    const node = { name: row[0][0], ns: row[total][1], row, children: [] };
    if (!depth) {
      const name = `${pid < 0 ? "" : `process ${row[pid][0]}, `}${thread < 0 ? "the thread" : `thread ${row[thread][0]}`}`;
      if (!threads.has(name)) {
        threads.set(name, { name, ns: 0, children: [] });
        everything.children.push(threads.get(name));
      }
      path[0] = threads.get(name);
      path[0].ns += node.ns;
      everything.ns += node.ns;
    }
    path[depth].children.push(node);
    path[depth + 1] = node;
  });

  const trail = [threads.size > 1 ? everything : everything.children[0]];
  const levels = Math.min(Math.max(...table.depths) + (threads.size > 1 ? 3 : 2), 200);
  const hue = (name) => [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 9973, 0) % 48;
  const canvas = add(add(box, "div", "scroll flame"), "canvas");
  let boxes = [];
  const repaint = paintedCanvas(canvas, levels * ROW, (pen, width) => {
    const top = trail.at(-1);
    boxes = [{ node: top, x: 0, width, level: 0 }];
    for (const { node, x, width: wide, level } of boxes) {
      let left = x;
      for (const child of node.children) {
        const share = (width * child.ns) / (top.ns || 1);
        if (share >= 0.5 && level + 1 < levels) boxes.push({ node: child, x: left, width: share, level: level + 1 });
        left += share;
      }
      pen.save();
      pen.beginPath();
      pen.rect(x, level * ROW, Math.max(wide - 1, 0.5), ROW - 1);
      pen.fillStyle = node.row ? `hsl(${6 + hue(node.name)} 85% 68%)` : colour("idle");
      pen.fill();
      pen.clip();
      pen.fillStyle = node.row ? "#1b2030" : colour("text");
      if (wide > 24) pen.fillText(node.name, x + 4, (level + 0.5) * ROW);
      pen.restore();
    }
  });
  const at = (x, y) => boxes.find((one) => one.level === Math.floor(y / ROW) && x >= one.x && x < one.x + one.width);
  tooltip(canvas, (x, y) => {
    const node = at(x, y)?.node;
    if (!node?.row) return node && `${node.name}\n${duration(node.ns)}`;
    return node.row.map(([text], column) => (column ? `${table.columns[column].heading} ${text}` : text)).join("\n");
  });
  canvas.addEventListener("click", (event) => {
    const found = at(event.offsetX, event.offsetY);
    if (found?.level) trail.push(found.node);
    else if (trail.length > 1) trail.pop();
    repaint();
  });
  add(box, "p", "more", "Click a function to zoom in, and the top row to go back.");
}
