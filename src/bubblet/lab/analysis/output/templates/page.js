"use strict";

const CONTEXT = 60; // characters on each side of a match
const SHOWN = 3; // matches for each folded iteration

function patternOf(transcript) {
  const query = transcript.querySelector("input").value.trim();
  const literal = query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
  return query ? new RegExp(literal, "gi") : null;
}

function element(name, ...children) {
  const made = document.createElement(name);
  made.append(...children);
  return made;
}

// A match with the words around it. They are appended as text, and never parsed.
function snippet(part, match) {
  const [text, start, end] = [match.input, match.index, match.index + match[0].length];
  const before = (start > CONTEXT ? "…" : "") + text.slice(Math.max(start - CONTEXT, 0), start);
  const after = text.slice(end, end + CONTEXT) + (end + CONTEXT < text.length ? "…" : "");
  return element("span", element("i", part), element("code", before, element("mark", match[0]), after));
}

// Hides the iterations that do not match, and shows the matches of the others under their headings.
function search(transcript) {
  const pattern = patternOf(transcript);
  const turns = [...transcript.querySelectorAll(".turn")];
  for (const turn of turns) {
    turn.querySelector(".matches")?.remove();
    turn.hidden = false;
    if (!pattern) continue;
    const list = element("span");
    let count = 0;
    for (const block of turn.querySelectorAll("[data-part]")) {
      let shownUpTo = 0;
      for (const match of block.textContent.matchAll(pattern)) {
        count += 1;
        if (list.children.length === SHOWN || match.index < shownUpTo) continue;
        list.append(snippet(block.dataset.part, match));
        shownUpTo = match.index + CONTEXT;
      }
    }
    if (count > list.children.length) list.append(element("small", `${count} matches in all`));
    list.className = "matches";
    turn.hidden = !count && turn.querySelector("summary").textContent.search(pattern) < 0;
    if (count) turn.firstElementChild.append(list);
  }
  const found = pattern ? `${turns.filter((turn) => !turn.hidden).length} of ` : "";
  transcript.querySelector("output").value = `${found}${turns.length} iterations`;
  markMatches();
}

function markMatches() {
  if (!CSS.highlights) return;
  const marks = new Highlight();
  for (const block of document.querySelectorAll(".turn[open]:not([hidden]) [data-part]")) {
    const pattern = patternOf(block.closest(".transcript"));
    if (!pattern || !block.firstChild) continue;
    for (const match of block.firstChild.data.matchAll(pattern)) {
      const range = new Range();
      range.setStart(block.firstChild, match.index);
      range.setEnd(block.firstChild, match.index + match[0].length);
      marks.add(range);
    }
  }
  CSS.highlights.set("match", marks);
}

for (const transcript of document.querySelectorAll(".transcript")) {
  transcript.querySelector("input").addEventListener("input", () => search(transcript));
  transcript.addEventListener("toggle", markMatches, true);
}

// A link's target may be folded away, or hidden by a search.
function unfold(target) {
  if (target.hidden) {
    const transcript = target.closest(".transcript");
    transcript.querySelector("input").value = "";
    search(transcript);
  }
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  unfold(target);
  target.scrollIntoView();
}

// Unfolding moves things about, so a place is remembered as a link and its height in the window.
const links = [...document.querySelectorAll("a")];

function arrive() {
  document.querySelector(".came-from")?.classList.remove("came-from");
  const link = links[history.state?.link];
  if (!link) return reveal(location.hash);
  unfold(link);
  scrollBy(0, link.getBoundingClientRect().top - history.state.top);
  link.classList.add("came-from");
  link.focus({ preventScroll: true });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.scrollRestoration = "manual";
  history.replaceState({ link: links.indexOf(link), top: link.getBoundingClientRect().top }, "");
  history.pushState(null, "", "#"); // a step of its own, even to the iteration that the address already names
  location.replace(link.getAttribute("href") ?? link.getAttribute("xlink:href"));
});
addEventListener("popstate", arrive);
addEventListener("hashchange", arrive);
arrive();
