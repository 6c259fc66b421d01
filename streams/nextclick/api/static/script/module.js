// The end of /nextclick.mjs. Importing it does nothing, so it is safe where a server renders the page.

export function connect(settings) {
  return callsOf(new Client(settings));
}
