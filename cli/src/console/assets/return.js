// @ts-check
// A notification's link lacks the secret path that a local session lives under. A browser that has been
// there knows it, from storage that the servers on other ports cannot read.

const root = localStorage.getItem("root");
if (root && !location.pathname.startsWith(root)) {
  location.replace(root + location.pathname.slice(1) + location.search);
}

export {};
