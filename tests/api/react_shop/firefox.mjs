// Drives the Firefox at argv[2] over WebDriver BiDi: a line of [method, argument] in, a line with its result out.
import { createInterface } from "node:readline";
import puppeteer from "puppeteer-core";

const browser = await puppeteer.launch({ browser: "firefox", executablePath: process.argv[2] });
let page;
for await (const line of createInterface({ input: process.stdin })) {
  const [method, argument] = JSON.parse(line);
  try {
    let result = null;
    if (method === "open") {
      await page?.browserContext().close();
      page = await (await browser.createBrowserContext()).newPage();
      page.setDefaultTimeout(60000);
    } else {
      result = await page[method](argument);
    }
    console.log(JSON.stringify({ result: method === "evaluate" ? (result ?? null) : null }));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }));
  }
}
await browser.close();
