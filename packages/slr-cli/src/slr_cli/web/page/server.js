// The HTTP client, and a polled copy of the server's state.
import { sleep } from "./dom.js";
import { getToken } from "./token.js";

const POLL_INTERVAL_MILLISECONDS = 1000;
const HEARTBEAT_TIMEOUT_MILLISECONDS = 4000;
const REFRESH_TIMEOUT_MILLISECONDS = 15000;
const MAX_ATTEMPTS = 30;
const UNAUTHORIZED = 401;
const NO_TAKES = { signs: [], new_take: {}, new_signer: {}, reviewed: true, problems: [], read_only_reason: null };

export const MISSING_TOKEN_MESSAGE =
  "To use your signs, open the whole address that slr serve printed, with its #token=… at the end.";

/** The latest responses of `GET status`, `GET takes` and `GET trash`. `connection` is "up", "down" or "unresponsive". */
export const server = {
  status: null,
  takes: null,
  trash: null,
  progressText: null,
  connection: "up",
  errorMessage: null,
};

const listeners = [];
export const onServerChange = (listener) => listeners.push(listener);

function updateState(changes) {
  Object.assign(server, changes);
  if (server.status) listeners.forEach((listener) => listener());
}

/** A failed request. `status` is 0 if the server was unreachable. */
export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Send an API request, retrying on 503. Return the body, parsed if it is JSON and otherwise as a Blob. */
export async function sendRequest(method, route, query = {}, options = {}) {
  const throwUnreachable = () => {
    throw new RequestError("The server does not answer. Start it again.", 0);
  };
  for (let attempt = 1; ; attempt++) {
    const headers = getToken() ? { Authorization: `Bearer ${getToken()}` } : {};
    const response = await fetch(`api/${route}?${new URLSearchParams(query)}`, { method, headers, ...options }).catch(
      throwUnreachable,
    );
    if (response.status === UNAUTHORIZED) throw new RequestError(MISSING_TOKEN_MESSAGE, UNAUTHORIZED);
    const isJson = response.headers.get("content-type") === "application/json";
    const body = await (isJson ? response.json() : response.blob()).catch(throwUnreachable);
    if (response.ok) return body;
    if (response.status !== 503 || attempt === MAX_ATTEMPTS) {
      throw new RequestError(body.detail ?? "The server failed. Try again.", response.status);
    }
    await sleep(1000);
  }
}

let latestRefreshId = 0;

export async function refreshServerState(options) {
  const refreshId = ++latestRefreshId;
  const fetchRoute = (route) => sendRequest("GET", route, {}, options);
  const status = await fetchRoute("status");
  const [takes, trash] = status.authorized
    ? await Promise.all(["takes", "trash"].map(fetchRoute))
    : [NO_TAKES, { removals: [] }];
  if (refreshId === latestRefreshId) updateState({ status, takes, trash });
}

/** Poll the heartbeat route forever, to detect state changes and a stopped, unresponsive or restarted server. */
export async function pollServer(onConnectionChange) {
  for (let version = null; ; await sleep(POLL_INTERVAL_MILLISECONDS)) {
    let signal = AbortSignal.timeout(HEARTBEAT_TIMEOUT_MILLISECONDS);
    const changes = { connection: "up", progressText: null, errorMessage: null };
    try {
      const heartbeat = await sendRequest("GET", "pulse", {}, { signal });
      if (heartbeat.version !== version)
        await refreshServerState({ signal: (signal = AbortSignal.timeout(REFRESH_TIMEOUT_MILLISECONDS)) });
      [version, changes.progressText] = [heartbeat.version, heartbeat.doing];
      if (server.status?.authorized === false) changes.errorMessage = MISSING_TOKEN_MESSAGE;
    } catch (error) {
      if (!(error instanceof RequestError)) throw error;
      if (error.status) changes.errorMessage = error.message;
      else changes.connection = signal.aborted ? "unresponsive" : "down";
    }
    const hasChanged = (key) => changes[key] !== server[key];
    const connectionChanged = hasChanged("connection") || hasChanged("errorMessage");
    if (connectionChanged || hasChanged("progressText")) updateState(changes);
    if (connectionChanged) onConnectionChange();
  }
}
