// Steps through the hands. The page already holds every card and comment; this only shows and hides.
"use strict";

const stepsOf = (hand) => [...hand.querySelectorAll(".step")];
const detailsOf = (step) => JSON.parse(step.dataset.step);

function show(step) {
  const hand = step.closest(".hand");
  const steps = stepsOf(hand);
  const now = detailsOf(step);
  const before = steps.slice(0, steps.indexOf(step)).map(detailsOf);
  const isPassing = now.trick === 0;

  hand.querySelectorAll(".seat").forEach((seat, number) => {
    const own = before.filter((each) => each.seat === number);
    const gone = own.flatMap((each) => each.cards);
    const laid = own.filter((each) => each.trick === now.trick && !isPassing).flatMap((each) => each.cards);
    const isToAct = number === now.seat;
    const onTable = [];
    for (const card of seat.querySelectorAll(".cards .card")) {
      const id = Number(card.dataset.card);
      const isChosen = isToAct && now.cards.includes(id);
      card.classList.toggle("chosen", isChosen);
      card.classList.toggle("wrong", isChosen && now.best.length > 0 && !now.best.includes(id));
      card.classList.toggle("best", isToAct && now.best.includes(id));
      card.hidden = false;
      if (laid.includes(id)) onTable.push(card.cloneNode(true));
      card.hidden = gone.includes(id) || (isPassing && card.classList.contains("received"));
    }
    seat.querySelector(".on-table").replaceChildren(...onTable);
    seat.querySelector(".taken").textContent = `· points: ${now.points[number]}`;
    seat.classList.toggle("to-act", isToAct);
  });
  for (const each of steps) each.ariaCurrent = each === step ? "step" : null;
  const comment = hand.querySelector(".comment");
  // At the end of the page, a comment that shrank would scroll the buttons away.
  if (hand.open) comment.style.minHeight = `${comment.getBoundingClientRect().height}px`;
  comment.replaceChildren(...step.lastElementChild.cloneNode(true).childNodes);
}

function go(hand, where) {
  const steps = stepsOf(hand);
  const at = steps.findIndex((step) => step.ariaCurrent);
  const isWrong = (step) => step.classList.contains("wrong");
  const step = {
    back: steps[at - 1],
    next: steps[at + 1],
    mistake: steps.slice(at + 1).find(isWrong) ?? steps.find(isWrong),
  }[where];
  if (step) show(step);
}

function followLink(hash) {
  const step = document.getElementById(hash.slice(1));
  if (!step?.classList.contains("step")) return;
  const hand = step.closest(".hand");
  hand.open = true;
  show(step);
  step.focus({ preventScroll: true });
  hand.querySelector(".picture").scrollIntoView();
}

for (const hand of document.querySelectorAll(".hand")) {
  show(hand.querySelector(".step"));
  hand.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (button?.dataset.go) return go(hand, button.dataset.go);
    if (!button) return;
    show(button);
    // On a phone the moves lie below the cards, which may be off the screen by then.
    hand.querySelector(".seats").scrollIntoView({ block: "nearest" });
  });
  hand.addEventListener("keydown", (event) => {
    const where = { ArrowLeft: "back", ArrowRight: "next" }[event.key];
    if (where && !event.altKey && !event.metaKey) go(hand, where);
  });
}
// After the browser's own jump, which would show the step's button and not the cards.
const follow = () => setTimeout(() => followLink(location.hash));
addEventListener("load", follow);
for (const link of document.querySelectorAll(".mistake a")) link.addEventListener("click", follow);
