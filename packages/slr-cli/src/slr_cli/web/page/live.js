// Streams camera frames to the server, and displays the stream's status.
import { camera, video } from "./camera.js";
import { createElement, getElement, setText } from "./dom.js";
import { isRecording } from "./recorder.js";
import { onServerChange, server } from "./server.js";
import { drawSkeleton } from "./skeleton.js";
import { getToken } from "./token.js";

const MAX_FRAME_SIDE = 640;
const MIN_FPS = 6; // below this rate, fast signs are undersampled
const FPS_WINDOW_MILLISECONDS = 4000;
const STALL_MILLISECONDS = 2500;
const RESPONSE_TIMEOUT_MILLISECONDS = 45000;
const RETRY_DELAY_MILLISECONDS = 1500;

const frameCanvas = createElement("canvas", {});
const frameContext = frameCanvas.getContext("2d", { willReadFrequently: true });

/** One WebSocket connection. It sends the next frame only after the previous frame's response. */
class LiveConnection {
  response = null;
  errorMessage = null;
  responseTimes = [];
  lastSendTime = performance.now();
  reconnectTime = this.lastSendTime + RESPONSE_TIMEOUT_MILLISECONDS;

  constructor(model) {
    this.model = model;
    this.token = getToken();
    const subprotocols = this.token ? ["slr", `token.${this.token}`] : [];
    this.socket = Object.assign(new WebSocket(`ws://${location.host}/api/live?model=${model}`, subprotocols), {
      onopen: () => this.sendFrame(),
      onmessage: ({ data }) => this.handleResponse(JSON.parse(data)),
      onclose: () => this.close({ retry: true }),
    });
  }

  sendFrame() {
    if (this.socket.readyState !== WebSocket.OPEN) return;
    if (getSelectedModelKey() !== this.model) this.socket.send((this.model = getSelectedModelKey()));
    this.lastSendTime = performance.now();
    const scale = Math.min(1, MAX_FRAME_SIDE / Math.max(video.videoWidth, video.videoHeight));
    const [width, height] = [video.videoWidth, video.videoHeight].map((side) => Math.round(scale * side));
    if (frameCanvas.width !== width || frameCanvas.height !== height) Object.assign(frameCanvas, { width, height });
    frameContext.drawImage(video, 0, 0, width, height);
    // Not toBlob, which waits for the browser to be idle.
    const jpeg = atob(frameCanvas.toDataURL("image/jpeg", 0.9).split(",")[1]);
    this.socket.send(new Uint8Array(jpeg.length).map((_, index) => jpeg.charCodeAt(index)));
  }

  handleResponse(response) {
    if (response.detail) return this.close(response);
    const now = performance.now();
    this.response = response;
    this.firstResponseTime ??= now;
    this.responseTimes = [...this.responseTimes.filter((time) => now - time < FPS_WINDOW_MILLISECONDS), now];
    this.reconnectTime = now + RESPONSE_TIMEOUT_MILLISECONDS;
    response.signs.forEach((spot) => activeTab.showSpot?.(spot));
    drawSkeleton(response.lines);
    renderStatus();
    // While recording, halve the duty cycle so that the encoder gets CPU time on a slow computer.
    const delay = isRecording() ? now - this.lastSendTime : 0;
    setTimeout(() => this.sendFrame(), Math.max(delay, this.lastSendTime + 1000 / response.max_fps - now));
  }

  close({ detail = null, retry = false } = {}) {
    Object.assign(this.socket, { onmessage: null, onclose: null }).close();
    Object.assign(this, { response: null, errorMessage: detail });
    this.reconnectTime = retry ? performance.now() + RETRY_DELAY_MILLISECONDS : Infinity;
    drawSkeleton([]);
  }

  /** Return the status text and, optionally, its CSS class. */
  getStatus() {
    const now = performance.now();
    if (this.errorMessage) return [this.errorMessage, "warning"];
    if (!this.response) return ["Starting…"];
    if (now - this.lastSendTime > STALL_MILLISECONDS) return ["Waiting for the server…", "warning"];
    if (this.response.trouble) return [this.response.trouble, "warning"];
    const fps = Math.max(1, Math.round((1000 * this.responseTimes.length) / FPS_WINDOW_MILLISECONDS));
    if (now - this.firstResponseTime > FPS_WINDOW_MILLISECONDS && fps < Math.min(MIN_FPS, this.response.max_fps / 2)) {
      return [`Too few pictures get through: ${fps} a second. Close other programs.`, "warning"];
    }
    return this.response.signing ? ["Signing…", "signing"] : ["Ready"];
  }
}

let activeTab = {};
let connection = null;

/** Stream to `tab.model` and pass each spot to `tab.showSpot`. Both are optional. */
export function setLiveTab(tab) {
  activeTab = tab;
  syncConnection();
}

const getSelectedModelKey = () => activeTab.model?.modelKey ?? "served";

function syncConnection() {
  const shouldConnect = camera.session && server.status && server.connection !== "down";
  const shouldReconnect =
    performance.now() > connection?.reconnectTime ||
    (connection?.errorMessage && connection.model !== getSelectedModelKey());
  if (connection && (!shouldConnect || shouldReconnect || connection.token !== getToken())) {
    connection.close();
    connection = null;
  }
  if (shouldConnect) connection ??= new LiveConnection(getSelectedModelKey());
  renderStatus();
}

function getStatus() {
  if (camera.startPromise) return ["Starting…"];
  if (!camera.session) return camera.errorMessage ? [camera.errorMessage, "warning"] : ["Camera off"];
  return connection && server.connection === "up" ? connection.getStatus() : ["Waiting for the server…", "warning"];
}

function renderStatus() {
  const [text, className = ""] = getStatus();
  setText(getElement("live-status"), text);
  getElement("live-status").className = className;
}

camera.onchange = syncConnection;
onServerChange(syncConnection);
setInterval(syncConnection, 500);
