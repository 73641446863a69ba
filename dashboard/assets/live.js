// Fetches the page again and patches it in place, which keeps focus, scroll, selection and typed text.

const main = document.querySelector("main");
const button = document.querySelector("#live");
let paused = false;
let stale = false;

const seconds = () => Number(main.dataset.refresh);

function showState() {
  button.hidden = seconds() === 0;
  button.textContent = paused ? "Paused" : stale ? "Reconnecting" : "Live";
  button.className = paused ? "stopped" : stale ? "lost" : "succeeded";
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

// A child with an id stays the same node wherever it moves. The others are matched in order, by tag.
function patchChildren(old, fresh) {
  const spare = Map.groupBy([...old.childNodes], (node) => node.id || node.nodeName);
  const children = [...fresh.childNodes].map((node) => {
    const match = spare.get(node.id || node.nodeName)?.shift();
    if (match) patch(match, node);
    return match ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();

  // Moving a node drops its focus, so the one that holds it stays and the rest are placed around it.
  let next = null;
  for (const node of children.reverse()) {
    const placed = node.parentNode === old && (node.nextSibling === next || node.contains(document.activeElement));
    if (!placed) old.insertBefore(node, next);
    next = node;
  }
}

async function refresh() {
  // Built from its parts, since fetch refuses a URL that holds a password.
  const url = location.origin + location.pathname + location.search;
  const response = await fetch(url, { signal: AbortSignal.timeout(30_000) });
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (paused) return;
  document.title = page.title;
  patch(main, page.querySelector("main"));
}

button.addEventListener("click", () => {
  paused = !paused;
  showState();
});

showState();
let cost = 0;
while (seconds() > 0) {
  // A page that is slow to make is asked for less often.
  await new Promise((resolve) => setTimeout(resolve, Math.min(Math.max(seconds() * 1000, cost * 10), 15_000)));
  if (paused || document.hidden) continue;
  const start = performance.now();
  stale = await refresh().then(() => false, () => true);
  cost = stale ? 0 : performance.now() - start;
  showState();
}
