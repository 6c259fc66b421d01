// A single-page shop around the example of docs/script.md, which the test saves as example.tsx.
import { StrictMode, useState, type MouseEvent } from "react";
import { createRoot } from "react-dom/client";
import { ItemPage, nextclick, Recommendations } from "./example";

function Shop() {
  const [item, setItem] = useState(document.body.dataset.first!);
  const [carted, setCarted] = useState(0);

  function follow(event: MouseEvent) {
    const card = (event.target as Element).closest<HTMLElement>("a[data-item]");
    if (!card) return;
    event.preventDefault();
    setItem(card.dataset.item!);
  }

  async function add() {
    await nextclick.track({ type: "add_to_cart", item_id: item });
    setCarted((before) => before + 1);
  }

  return (
    <main onClick={follow}>
      <h1>{item}</h1>
      <button id="add" onClick={add}>{carted}</button>
      <div id="first"><ItemPage id={item} /></div>
      <div id="second"><Recommendations key={item} scenario="home" /></div>
      {/* React replaces this child at each change, also while the script's cards cover it. */}
      <div id="third" data-nextclick="default"><p key={carted}>Our own picks</p></div>
    </main>
  );
}

createRoot(document.getElementById("root")!).render(<StrictMode><Shop /></StrictMode>);
