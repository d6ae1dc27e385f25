// Requests to the server.

/** A failure is thrown with the server's whole answer as its `cause`. */
async function ask(route, request) {
  const response = await fetch(`page/${route}`, request).catch(() => {
    throw new Error("The server does not answer. Is fewsight serve still running?", { cause: { isSilent: true } });
  });
  if (response.status === 401) location.reload(); // the page then asks for the token
  const answer = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw new Error(answer.detail, { cause: answer });
  return answer;
}

export function get(route, query = {}) {
  return ask(`${route}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value != null))}`);
}

export function post(route, fields = {}) {
  if (fields instanceof FormData) return ask(route, { method: "POST", body: fields });
  return ask(route, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields) });
}
