// @ts-check
// Preloaded into server-everything, which would otherwise listen on every interface.

import { Server } from "node:net";

const { listen } = Server.prototype;

Object.assign(Server.prototype, {
  /** @this {Server} @param {string} port @param {() => void} ready */
  listen(port, ready) {
    return Reflect.apply(listen, this, [Number(port), "127.0.0.1", ready]);
  },
});
