// Talks to the server.

const tokenKey = "darter-token";

// The token comes in the fragment, which is in no request and no log. It is kept for this tab alone.
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  sessionStorage.setItem(tokenKey, token);
  history.replaceState(null, "", location.pathname);
}
takeToken();
addEventListener("hashchange", takeToken);

/**
 * @param {"GET" | "POST"} method
 * @param {string} path
 */
async function request(method, path) {
  const token = sessionStorage.getItem(tokenKey);
  const response = await fetch("api/" + path, {
    method,
    headers: token ? { Authorization: "Bearer " + encodeURIComponent(token) } : {},
    signal: AbortSignal.timeout(20_000),
  }).catch(() => {
    throw new Error("darter fabric serve doesn't answer, so what this page shows is out of date.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @type {(host: number) => Promise<Status>} */
export const getStatus = async (host) => (await request("GET", host < 0 ? "status" : `status?host=${host}`)).json();

/** @type {() => Promise<Overview>} */
export const getOverview = async () => (await request("GET", "overview")).json();

/** @type {() => Promise<Matrix>} */
export const getMatrix = async () => (await request("GET", "matrix")).json();

/** @type {(host: number) => Promise<Detail>} */
export const getDetail = async (host) => (await request("GET", `hosts/${host}`)).json();

/** @param {"check" | "probe"} job */
export const start = (job) => request("POST", job);
