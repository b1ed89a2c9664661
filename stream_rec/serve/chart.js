// A line chart over time, drawn into an <svg> at the size that the page gives it.

const MARGIN = { left: 46, right: 10, top: 10, bottom: 22 };

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

// The least round number that is no smaller than `most` and halves to a round number.
function ceiling(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= most) * power;
}

// `lines` maps a class name to points [time, value]. The axis reaches at least `least`.
export function draw(svg, lines, { from, to, least, format, empty }) {
  const { width, height } = svg.getBoundingClientRect();
  const values = Object.values(lines).flat().map(([, value]) => value);
  const top = ceiling(Math.max(least, ...values));
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const x = (time) => MARGIN.left + ((time - from) / (to - from)) * (right - MARGIN.left);
  const y = (value) => bottom - (value / top) * (bottom - MARGIN.top);

  svg.replaceChildren();
  for (const value of [0, top / 2, top]) {
    svg.append(
      shape("line", { x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) }),
      shape("text", { x: MARGIN.left - 7, y: y(value) + 4, "text-anchor": "end" }, format(value)),
    );
  }
  for (const [time, anchor] of [[from, "start"], [to, "end"]]) {
    const clock = new Date(time * 1000).toLocaleTimeString("en-GB");
    svg.append(shape("text", { x: x(time), y: height - 4, "text-anchor": anchor }, clock));
  }
  for (const [name, points] of Object.entries(lines).filter(([, points]) => points.length)) {
    const places = points.map(([time, value]) => [x(time), y(value)]);
    const [cx, cy] = places.at(-1);
    svg.append(
      shape("polyline", { class: name, points: places.join(" ") }),
      shape("circle", { class: name, cx, cy, r: 3 }),
    );
  }
  if (!values.length) {
    const middle = { x: x((from + to) / 2), y: y(top * 0.72), "text-anchor": "middle" };
    svg.append(shape("text", middle, empty));
  }
}
