// A line of hex becomes the decoded payload as JSON, and a line of JSON becomes the encoded payload as hex.
const codec = require("sparkplug-payload").get("spBv1.0");

const longsAsNumbers = (_, value) => (value && value.toNumber ? value.toNumber() : value);

require("readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const answer = line.startsWith("{")
      ? Buffer.from(codec.encodePayload(JSON.parse(line))).toString("hex")
      : codec.decodePayload(Buffer.from(line, "hex"));
    console.log(JSON.stringify(answer, longsAsNumbers));
  });
