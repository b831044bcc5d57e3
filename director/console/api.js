// The server's API. The token is kept for this tab alone, and goes in a header, so no other site can use it.

export class Refusal extends Error {
  constructor(status, { error, help }) {
    super(help ? `${error}; ${help}` : error);
    this.status = status;
  }
}

export const setToken = (token) => sessionStorage.setItem("token", token.trim());

async function ask(url, options) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem("token") ?? ""}`, "content-type": "application/json" };
  const response = await fetch(url, { ...options, headers });
  const answer = await response.json();
  if (!response.ok) throw new Refusal(response.status, answer);
  return answer;
}

// An empty search is kept: it matches all runs' entries, where no search means the last run's.
const isGiven = ([name, value]) => value || name === "search";
export const query = (fields) => new URLSearchParams(Object.entries(fields).filter(isGiven));
export const get = (route, fields = {}, signal) => ask(`api/${route}?${query(fields)}`, { signal });
export const post = (route, fields, signal) => ask(`api/${route}`, { method: "POST", body: JSON.stringify(fields), signal });
