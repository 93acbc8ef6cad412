// Draws one page of the table of ops. Users' text reaches the document only through textContent.
"use strict";

const PAGE_ROWS = 50;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { strings, sites, profileOf } = data;
const profiles = data.profiles.map(([cells, numbers, facts]) => ({ cells, numbers, facts }));
const lowerSites = sites.map((site) => site.toLowerCase());
const lowerStrings = strings.map((text) => text.toLowerCase());
const headings = [...document.querySelectorAll("table.ops th")];
const profileHeadings = headings.slice(1);
const body = document.querySelector("table.ops tbody");

// An op is its position in `sites`.
const view = { ordered: [], matching: [], firstRow: 0, opened: new Set() };

const headingOf = (name) => headings.find((heading) => heading.dataset.name === name);
const columnOf = (name) => profileHeadings.indexOf(headingOf(name));

function element(name, className = "", text = "") {
  return Object.assign(document.createElement(name), { className, textContent: text });
}

// A number for each profile, which orders them as this column does.
function sortKeys(heading) {
  if (heading.dataset.sortsBy === "number") {
    const position = profileHeadings.filter((each) => each.dataset.sortsBy === "number").indexOf(heading);
    return profiles.map(({ numbers }) => numbers[position] ?? -1);
  }
  const column = profileHeadings.indexOf(heading);
  const texts = profiles.map(({ cells }) => strings[cells[column]].replace(/^~/, ""));
  const distinct = [...new Set(texts)].sort(new Intl.Collator("en", { numeric: true }).compare);
  const ranks = new Map(distinct.map((text, rank) => [text, rank]));
  return texts.map((text) => ranks.get(text));
}

// The sort is stable, so ties keep the order of the column that was chosen before.
function sortBy(heading, isDescending) {
  const sign = isDescending ? -1 : 1;
  if (heading.dataset.sortsBy === "site") {
    view.ordered = sites.map((_, op) => (isDescending ? sites.length - 1 - op : op));
  } else {
    const keys = sortKeys(heading);
    view.ordered.sort((left, right) => sign * (keys[profileOf[left]] - keys[profileOf[right]]));
  }
  for (const each of headings) each.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
}

// Whether a text holds these pieces in this order. A regular expression could backtrack for ever.
function holds(text, pieces) {
  let from = 0;
  for (const piece of pieces) {
    const found = text.indexOf(piece, from);
    if (found < 0) return false;
    from = found + piece.length;
  }
  return true;
}

// A word may be in the site, a cell or the explanation. A * stands for anything, as in a folded site.
function matcherOf(word) {
  const pieces = word.split("*");
  const inString = lowerStrings.map((text) => holds(text, pieces));
  const inProfile = profiles.map(
    ({ cells, facts }) =>
      cells.some((text) => inString[text]) || facts.some((text, index) => index % 2 && inString[text]),
  );
  return (op) => inProfile[profileOf[op]] || holds(lowerSites[op], pieces);
}

function chooserOf(name) {
  const [wanted, column] = [byId(name).value, columnOf(name)];
  const isChosen = profiles.map(({ cells }) => !wanted || strings[cells[column]].endsWith(wanted));
  return (op) => isChosen[profileOf[op]];
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const tests = [chooserOf("unit"), chooserOf("verdict"), ...words.map(matcherOf)];
  view.matching = view.ordered.filter((op) => tests.every((test) => test(op)));
  showPage(0);
}

function explanationRow(op) {
  const { facts } = profiles[profileOf[op]];
  const list = element("dl");
  for (let index = 0; index < facts.length; index += 2) {
    if (facts[index] !== facts[index - 2]) list.append(element("dt", "", strings[facts[index]]));
    list.append(element("dd", "", strings[facts[index + 1]]));
  }
  const row = element("tr", "explanation");
  Object.assign(row.insertCell(), { colSpan: headings.length }).append(list);
  return row;
}

function setOpen(row, op, isOpen) {
  if (row.nextElementSibling?.className === "explanation") row.nextElementSibling.remove();
  if (isOpen) row.after(explanationRow(op));
  view.opened[isOpen ? "add" : "delete"](op);
  row.querySelector("button").setAttribute("aria-expanded", isOpen);
}

function appendRow(op) {
  const row = body.appendChild(element("tr", "op"));
  row.insertCell().append(element("button", "site", sites[op]));
  profiles[profileOf[op]].cells.forEach((position, column) => {
    const [heading, text] = [profileHeadings[column], strings[position]];
    const cell = row.appendChild(element("td", `${heading.className} ${heading.dataset.name}`));
    cell.append(element("span", heading.dataset.name === "verdict" ? `badge ${text}` : "", text));
  });
  // Enter and Space on the button arrive as clicks too. A drag that selects text is not one.
  row.addEventListener("click", (event) => {
    const isSelecting = event.target.tagName !== "BUTTON" && !getSelection().isCollapsed;
    if (!isSelecting) setOpen(row, op, !view.opened.has(op));
  });
  setOpen(row, op, view.opened.has(op));
}

function showPage(firstRow) {
  const page = view.matching.slice(firstRow, firstRow + PAGE_ROWS);
  const [first, last, all] = [firstRow + 1, firstRow + page.length, view.matching.length];
  const figure = (number) => number.toLocaleString("en");
  view.firstRow = firstRow;
  body.replaceChildren();
  page.forEach(appendRow);
  byId("count").textContent = all ? `${figure(first)} to ${figure(last)} of ${figure(all)}` : "No op matches";
  byId("previous").disabled = firstRow === 0;
  byId("next").disabled = last >= all;
}

for (const heading of headings) {
  heading.addEventListener("click", () => {
    const now = heading.getAttribute("aria-sort");
    sortBy(heading, now ? now === "ascending" : heading.dataset.sortsBy === "number");
    filter();
  });
}
for (const link of document.querySelectorAll("a.site")) {
  link.addEventListener("click", () => {
    byId("search").value = link.title;
    byId("unit").value = byId("verdict").value = "";
    filter();
  });
}
for (const id of ["search", "unit", "verdict"]) byId(id).addEventListener("input", filter);
byId("previous").addEventListener("click", () => showPage(view.firstRow - PAGE_ROWS));
byId("next").addEventListener("click", () => showPage(view.firstRow + PAGE_ROWS));

sortBy(headingOf("site"), false);
sortBy(headingOf("time"), true);
sortBy(headingOf("verdict"), true);
sortBy(headingOf("lost"), true);
filter();
