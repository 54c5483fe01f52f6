// What this tab keeps over a refresh, apart from other agents on the same site.

const stored = (name) => `voiceagents:${location.pathname}:${name}`;
const kept = new Map(); // all that there is, in a browser that is set to store nothing

function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

export const memory = {
  getItem: (name) => kept.get(name) ?? withStorage((storage) => storage.getItem(stored(name))),
  setItem(name, value) {
    kept.set(name, value);
    withStorage((storage) => storage.setItem(stored(name), value));
  },
  removeItem(name) {
    kept.delete(name);
    withStorage((storage) => storage.removeItem(stored(name)));
  },
};

/** Keeps the `#token=` and `#developer=` of a link. A fragment is never sent to a server. */
export function takeSecrets(link) {
  const found = [...link.matchAll(/[#&](token|developer)=(.*?)(?=&(?:token|developer)=|$)/g)];
  for (const [, name, value] of found) {
    memory.setItem(name, new URLSearchParams(`_=${value.replace(/[+&]/g, encodeURIComponent)}`).get("_"));
  }
  return found.length > 0;
}
