"use strict";

// Filters one run's transcript by what is typed, and marks the matches in the iterations that are open.
for (const transcript of document.querySelectorAll(".transcript")) {
  const box = transcript.querySelector("input");
  const count = transcript.querySelector("output");
  const turns = [...transcript.querySelectorAll(".turn")];
  let texts;
  box.addEventListener("input", () => {
    texts ??= turns.map((turn) => turn.textContent.toLowerCase());
    const query = box.value.toLowerCase();
    turns.forEach((turn, index) => (turn.hidden = !texts[index].includes(query)));
    count.value = `${turns.filter((turn) => !turn.hidden).length} of ${turns.length} iterations`;
    markMatches();
  });
  transcript.addEventListener("toggle", markMatches, true);
}

function markMatches() {
  if (!CSS.highlights) return;
  const marks = new Highlight();
  for (const block of document.querySelectorAll(".turn[open]:not([hidden]) pre")) {
    const query = block.closest(".transcript").querySelector("input").value;
    if (!query || !block.firstChild) continue;
    const pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
    for (const match of block.firstChild.data.matchAll(pattern)) {
      const range = new Range();
      range.setStart(block.firstChild, match.index);
      range.setEnd(block.firstChild, match.index + match[0].length);
      marks.add(range);
    }
  }
  CSS.highlights.set("match", marks);
}

// A link's target may be folded away, or hidden by a search.
function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  if (target.hidden) {
    const box = target.closest(".transcript").querySelector("input");
    box.value = "";
    box.dispatchEvent(new Event("input"));
  }
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  target.scrollIntoView();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link) reveal(link.getAttribute("href") ?? link.getAttribute("xlink:href"));
});
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);
