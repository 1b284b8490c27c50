// The server's token. It arrives in the URL's fragment, and moves to this tab's storage.
// Cookies would go to every port of the host, and localStorage to any later server on this port.
const STORAGE_KEY = "slr token";

export const getToken = () => sessionStorage.getItem(STORAGE_KEY);

function storeTokenFromUrl() {
  const token = location.hash.match(/^#token=(\w+)/)?.[1];
  if (!token) return;
  sessionStorage.setItem(STORAGE_KEY, token);
  history.replaceState(null, "", location.pathname);
}

addEventListener("hashchange", storeTokenFromUrl);
storeTokenFromUrl();
