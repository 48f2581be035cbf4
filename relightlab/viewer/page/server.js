// Requests to the viewer's server.

const headers = { Authorization: `token ${new URLSearchParams(location.search).get("token")}` };

/** The answer's headers and content. The server's complaint, or its absence, is thrown in words for the user. */
export async function ask(method, path, body, signal) {
  let response, content;
  try {
    response = await fetch(path, { method, body, headers, signal });
    content = await response.blob();
  } catch {
    throw new Error("The viewer did not answer. Try again, or reload this page. Your photos are kept for as long as its command runs.");
  }
  if (!response.ok) throw new Error(await content.text());
  return { headers: response.headers, content };
}

export const askJson = async (...request) => JSON.parse(await (await ask(...request)).content.text());
