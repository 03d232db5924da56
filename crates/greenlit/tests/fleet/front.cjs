// What a hosted Temporal has in front of it: TLS that wants a client certificate, and a check of the API key.
const { readFileSync } = require("node:fs");
const http2 = require("node:http2");

const [listen = "", behind = "", apiKey = ""] = process.argv.slice(2);
const tls = { key: readFileSync("server.key"), cert: readFileSync("server.pem"), ca: readFileSync("ca.pem") };
const temporal = http2.connect(`http://${behind}`);
const server = http2.createSecureServer({ ...tls, requestCert: true, rejectUnauthorized: true });

server.on("stream", (stream, headers) => {
  stream.on("error", () => {});
  if (headers.authorization !== `Bearer ${apiKey}`) {
    const refusal = { ":status": 200, "content-type": "application/grpc", "grpc-status": 16, "grpc-message": "no such key" };
    stream.respond(refusal, { endStream: true });
    return;
  }
  const call = temporal.request({ ...headers, ":scheme": "http" });
  /** @type {http2.IncomingHttpHeaders} */
  let trailers = {};
  call.on("error", () => stream.close()).on("trailers", (found) => (trailers = found));
  call.on("response", (answer) => {
    if (stream.destroyed) return;
    const isWhole = "grpc-status" in answer;
    stream.respond(answer, { endStream: isWhole, waitForTrailers: !isWhole });
    if (!isWhole) call.pipe(stream);
  });
  stream.on("wantTrailers", () => stream.sendTrailers(trailers)).on("close", () => call.close(http2.constants.NGHTTP2_CANCEL));
  stream.pipe(call);
});
server.listen(Number(listen.split(":")[1]), "127.0.0.1", () => process.stderr.write("listening\n"));
