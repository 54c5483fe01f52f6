// Draws a call's events. Whatever a caller, model or tool wrote goes in as text, never as HTML.

const STAGES = { stt: "Transcribe", tools: "Tools", llm: "LLM", tts: "Voice", wait: "Turn wait", apology: "Apology" };
const FULL_BAR_MS = 1500;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function bubble(className, name, text) {
  const words = Object.assign(element("p", "", text), { dir: "auto" });
  return element("li", `said ${className}`, ...(name ? [element("small", "", name)] : []), words);
}

function latency(metrics) {
  const bar = element("div", "bar");
  const stages = element("div", "stages", element("b", "", `${Math.round(metrics.latency_ms)} ms`));
  bar.style.width = `${(100 * metrics.latency_ms) / FULL_BAR_MS}%`;
  for (const [stage, label] of Object.entries(STAGES)) {
    const ms = Math.round(metrics[`${stage}_ms`]);
    if (ms < 1) continue;
    const part = bar.appendChild(element("i", ""));
    const figure = stages.appendChild(element("span", "", `${label} ${ms}`));
    part.style.flex = ms;
    for (const each of [part, figure]) each.style.setProperty("--stage", `var(--${stage})`);
  }
  return element("li", "latency", bar, stages);
}

export class Transcript {
  #list;
  #user; // the bubbles that are still growing
  #agent;
  #metrics; // waits for its reply's bubble
  #tools = new Map(); // the cards of those that are running
  #pending; // typed text, until the agent has taken it
  #over = false; // the calls so far stay above the next one

  constructor(list, pending) {
    this.#list = list;
    this.#pending = pending;
    const scroller = list.parentElement;
    // Follow the end, unless the reader has scrolled up from it.
    let [following, top] = [true, 0];
    scroller.onscroll = () => {
      const atEnd = scroller.scrollTop + scroller.clientHeight > scroller.scrollHeight - 40;
      following = atEnd || (following && scroller.scrollTop >= top);
      top = scroller.scrollTop;
    };
    const resized = new ResizeObserver(() => following && scroller.scrollTo(0, scroller.scrollHeight));
    resized.observe(list);
    resized.observe(pending);
    resized.observe(scroller); // a phone's keyboard shrinks it
  }

  /** The call is over, so nothing is left looking as if it were still going on. */
  end() {
    for (const id of [...this.#tools.keys()]) this.#endTool(id, "call ended");
    this.#agent?.classList.add("cut");
    this.#user = this.#agent = this.#metrics = undefined;
    for (const item of this.#pending.querySelectorAll("li:not(.partial)")) this.#add(item);
    this.#over = true;
  }

  /** Shows typed text while a hook or guardrail may hold it up. `sending` is from `sendText`. */
  pending(text, sending) {
    const item = this.#pending.appendChild(bubble("user partial", "", text));
    sending.then(() => item.classList.remove("partial"), () => item.remove());
  }

  /** The app may have rewritten the text, and then it stands for the oldest. */
  #taken(text) {
    const items = [...this.#pending.children];
    (items.find((item) => item.textContent === text) ?? items[0])?.remove();
  }

  #endTool(id, outcome) {
    const item = this.#tools.get(id);
    this.#tools.delete(id);
    if (item) {
      item.classList.add(outcome.replace(" ", "-"));
      item.querySelector("span").textContent = outcome;
    }
    return item;
  }

  note(text, kind = "") {
    this.#add(element("li", `note ${kind}`, text));
  }

  #add(item) {
    if (this.#over && this.#list.firstChild) this.#list.append(element("li", "note divider", "New call"));
    this.#over = false;
    this.#list.insertBefore(item, this.#user ?? null);
    return item;
  }

  #reply(name) {
    if (!this.#agent) {
      this.#agent = this.#add(bubble("agent", name, ""));
      if (this.#metrics) this.#agent.after(this.#metrics);
      this.#metrics = undefined;
    }
    return this.#agent;
  }

  show(event) {
    switch (event.type) {
      case "user_caption":
      case "user_message":
        this.#user?.remove();
        this.#user = undefined;
        if (event.via === "text") this.#taken(event.text);
        if (event.type === "user_message") this.#add(bubble("user", "", event.text));
        else if (event.text) this.#user = this.#add(bubble("user partial", "", event.text));
        break;
      case "agent_caption": {
        const words = this.#reply(event.agent).lastChild;
        words.textContent = (words.textContent + event.text).trimStart();
        break;
      }
      case "agent_message":
        this.#reply(event.agent).lastChild.textContent = event.text;
        this.#agent.classList.toggle("cut", event.interrupted);
        this.#agent = undefined;
        break;
      case "turn_metrics":
        if (this.#agent) this.#agent.after(latency(event));
        else this.#metrics = this.#add(latency(event));
        break;
      case "filler":
        this.#add(bubble("agent filler", event.agent, event.text));
        break;
      case "tool_call": {
        const item = element("li", "tool", element("code", "", event.name), element("span", "", "running"));
        if (event.arguments && event.arguments !== "{}") item.append(element("pre", "", event.arguments));
        this.#tools.set(event.call_id, this.#add(item));
        break;
      }
      case "tool_result": {
        const item = this.#endTool(event.call_id, event.is_error ? "failed" : "done");
        if (event.output) item?.append(element("pre", "", `→ ${event.output}`));
        break;
      }
      case "handoff":
        this.note(`${event.from_agent} handed over to ${event.to_agent}`);
        break;
      case "not_understood":
        this.note("Heard a sound, but no words");
        break;
      case "limit":
        this.note(`The ${event.what} reached its time limit`);
        break;
      case "error":
        if (event.source?.startsWith("slow:")) this.note(event.message);
        else this.note(event.message ? `${event.source}: ${event.message}` : "Something went wrong", "error");
        break;
    }
  }
}
