/** Types of nextclick.mjs. With the snippet, declare `var nextclick: PageCalls`. */

export type EventType =
  | "enter"
  | "search"
  | "view"
  | "price_check"
  | "add_to_cart"
  | "remove_from_cart"
  | "booking"
  | "checkout"
  | "purchase"
  | "refund"
  | "dismiss"
  | "sign_out"
  | "impression"
  | "request";

export type Id = string | number;
export type Facets = Record<string, string | number | boolean | readonly (string | number)[]>;

export interface OrderLine {
  item_id: Id;
  quantity?: number;
  /** The price of one. */
  price?: number;
}

export interface PageEvent {
  /** By default `view` with an item, `search` with a query or facets, and else `enter`. */
  type?: EventType;
  item_id?: Id;
  item_ids?: readonly Id[];
  query?: string;
  facets?: Facets;
  result_count?: number;
  /** With it, a line of an order counts once however often it is sent. */
  order_id?: Id;
  lines?: readonly OrderLine[];
  value?: number;
  traits?: Record<string, string>;
  url?: string;
  referrer?: string;
  event_id?: string;
  recommendation_id?: string;
  /** With a scenario or options, `track` resolves to this event's own list. */
  scenario?: string;
  options?: { top?: number; strategy?: string };
}

export interface Item {
  item_id: string;
  score: number;
  source: string;
  reason: string;
  rule_id?: string;
  title?: string;
  url?: string;
  image?: string;
  price?: number;
}

export type Control = "holdout" | "external";

export interface List {
  recommendation_id: string;
  event_id: string;
  visitor_id: string;
  session_id: string;
  timestamp: string;
  scenario: string;
  items: Item[];
  experiment?: string;
  variant?: string;
  notice?: string;
  control?: Control;
  fallback?: boolean;
}

/** What a widget should show now. */
export interface View {
  items: Item[];
  /** In an experiment: show nothing (`holdout`), or your present recommender (`external`). */
  control?: Control;
  hasMore: boolean;
}

export interface WidgetOptions {
  scenario?: string;
  top?: number;
  strategy?: string;
  facets?: Facets;
  heading?: string;
  currency?: string;
  reasons?: boolean;
  /** The text of a button that shows more. */
  more?: string;
  /** Draws in place of the default cards. Give each card `data-item`, so that its clicks count. */
  draw?: (view: View) => void;
}

/** No call throws or rejects, and each promise resolves within three seconds. */
export interface PageCalls {
  /** Sends the event and redraws the widgets. Null means that the server has not confirmed it. */
  track(event: PageEvent): Promise<List | null>;
  refresh(): Promise<void>;
  /** Adds the next items to the widget on this element. */
  more(element: Element): Promise<void>;
  /** `false` also erases the visitor, in the browser and on the server. */
  consent(given: boolean): Promise<void>;
  /** Null without consent, and until the snippet has loaded the script. */
  visitorId(): string | null;
  /** True once the script has loaded; null if it has not in time. */
  ready(): Promise<true | null>;
}

export interface Nextclick extends PageCalls {
  /** Makes the element a widget, and returns the function that undoes it. */
  mount(element: HTMLElement, options?: WidgetOptions): () => void;
}

export interface Settings {
  /** Such as "https://recs.shop.example". */
  server: string;
  consent?: boolean | "ask";
}

/** Call it once. It sends no event by itself. */
export function connect(settings: Settings): Nextclick;

declare global {
  interface GlobalEventHandlersEventMap {
    "nextclick:list": CustomEvent<List>;
  }
}
