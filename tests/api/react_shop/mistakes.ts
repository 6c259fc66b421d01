// tsc fails if one of these mistakes gets past the types.
import { connect } from "./nextclick.mjs";

// @ts-expect-error: no server
const nextclick = connect({ consent: "ask" });
// @ts-expect-error: no such type
nextclick.track({ type: "bought" });
// @ts-expect-error: a page may not name a user
nextclick.track({ type: "view", item_id: "tent", user_id: "ann" });
// @ts-expect-error: a line needs its item
nextclick.track({ type: "purchase", lines: [{ price: 3 }] });
// @ts-expect-error: there may be no list
(await nextclick.track({ item_id: "tent" })).items;

document.body.addEventListener("nextclick:list", (event) => event.detail.items[0].reason.length);
