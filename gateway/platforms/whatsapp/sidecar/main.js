// One connection to WhatsApp, for as long as it lasts: `node main.js <folder> <bot|self-chat>`.
//
// Requests come on stdin, and answers and notices leave on stdout, as a line of JSON each. However
// the gateway ends, the system closes stdin, and that ends us.

import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { baileys } from "./baileys.js";
import { keyStore, Spool } from "./disk.js";

/** @import { AnyMessageContent, BaileysEventMap, GroupMetadata, WAMessage } from "baileys" */
/** @typedef {{ lid?: string, phone?: string }} Person */

const { getContentType, isJidGroup, isLidUser, jidNormalizedUser, normalizeMessageContent } =
  baileys;
const ALIVE_EVERY_MS = 20_000;
const GRACE_MS = 3000;
const MOST_QUOTABLE = 1000;

const [folder, mode] = process.argv.slice(2);
const isSelfChat = mode === "self-chat";
let isOpen = false;
let isLeaving = false;

// The gateway.

/** @param {object} notice */
function tell(notice) {
  process.stdout.write(JSON.stringify(notice) + "\n");
}

/** WhatsApp's code is in one of two places. @param {any} error */
function troubleOf(error) {
  const code = typeof error?.data === "number" ? error.data : error?.output?.statusCode;
  return { code: code ?? 0, said: String(error?.message) };
}

/** @param {unknown} error */
function leave(error) {
  isOpen = false;
  if (!isLeaving) {
    process.stdout.write(JSON.stringify({ closed: troubleOf(error) }) + "\n", () => process.exit());
  }
  isLeaving = true;
}

/** Only its words, because the details beside them hold keys. @param {unknown[]} parts */
function warn(...parts) {
  tell({ warning: parts.filter((part) => typeof part === "string").join(" ") });
}

const ignore = () => {};
/** @type {import("baileys").SocketConfig["logger"]} */
const logger = {
  level: "warn",
  child: () => logger,
  trace: ignore,
  debug: ignore,
  info: ignore,
  warn,
  error: warn,
};

/** @type {Set<Promise<void>>} */
const underWay = new Set();
process.umask(0o077);
process.stdout.on("error", ignore); // The gateway has gone, as stdin is about to say.
process.on("unhandledRejection", (error) => warn(String(error))); // Baileys leaves some behind.
createInterface({ input: process.stdin })
  .on("line", (line) => {
    const { id, ...request } = JSON.parse(line);
    const work = perform(request)
      .then(
        () => tell({ answer: id }),
        (error) => tell({ answer: id, trouble: troubleOf(error) }),
      )
      .finally(() => underWay.delete(work));
    underWay.add(work);
  })
  .on("close", async () => {
    await Promise.race([Promise.all(underWay), sleep(GRACE_MS)]);
    process.exit();
  });

// The connection.

const spool = new Spool(join(folder, "spool"));
const { auth, saveCreds } = keyStore(join(folder, "keys"));
/** @type {Map<string, GroupMetadata>} */
const groups = new Map();
// WhatsApp turns away old versions of its web client. If this fails, it gives Baileys's own.
const { version } = await baileys.fetchLatestWaWebVersion({ signal: AbortSignal.timeout(10_000) });
const socket = baileys.makeWASocket({
  version,
  auth,
  logger,
  emitOwnEvents: false,
  syncFullHistory: false,
  markOnlineOnConnect: !isSelfChat, // While a device is online, its owner's phone stays silent.
  cachedGroupMetadata: groupOf,
});

socket.ev.on("creds.update", saveCreds);
socket.ev.on("groups.update", (changes) => changes.forEach(({ id }) => groups.delete(id ?? "")));
socket.ev.on("group-participants.update", ({ id }) => groups.delete(id));

let delivered = new Promise((resolve) => {
  socket.ev.on("connection.update", ({ qr, connection, lastDisconnect }) => {
    if (qr) tell({ qr });
    if (connection === "close") leave(lastDisconnect?.error);
    if (connection === "open") {
      isOpen = true;
      tell({ open: me().phone });
      setInterval(() => isOpen && tell({ open: me().phone }), ALIVE_EVERY_MS);
      resolve(undefined);
    }
  });
});

function me() {
  return {
    lid: jidNormalizedUser(auth.creds.me?.lid),
    phone: jidNormalizedUser(auth.creds.me?.id),
  };
}

/** @param {string} id */
async function groupOf(id) {
  if (!groups.has(id)) groups.set(id, await socket.groupMetadata(id));
  return groups.get(id);
}

// Receiving.

/** Recent messages, because a reply carries a copy of what it quotes. @type {Map<string, WAMessage>} */
const quotable = new Map();
/** Seconds, for each chat whose messages disappear. @type {Map<string, number>} */
const lifetimes = new Map();

// Baileys sends a message's receipt, and then keeps it from listeners for up to 30 seconds, during
// which it applies anyone's edit to it. So we take each message as it is emitted.
const emit = socket.ev.emit;
socket.ev.emit = (event, data) => {
  if (event !== "messages.upsert") return emit(event, data);
  try {
    /** @type {BaileysEventMap["messages.upsert"]} */ (data).messages
      .filter(isWanted)
      .forEach(keep);
  } catch (error) {
    leave(error); // Such as a full disk. The rest are safer with WhatsApp.
  }
  return true;
};
spool.leftOver.forEach(deliverInTurn);

/** @param {WAMessage & { category?: string }} message */
function isWanted({ key, message, messageStubType, category }) {
  // What could not be decrypted comes again, under the same id.
  const isWhole = !messageStubType && getContentType(normalizeMessageContent(message));
  const chat = key.remoteJid ?? "";
  if (!isWhole || category === "peer") return false;
  if (isSelfChat) return key.fromMe && Object.values(me()).includes(chat);
  return !key.fromMe && !baileys.isJidStatusBroadcast(chat) && !baileys.isJidNewsletter(chat);
}

/** @param {WAMessage} incoming */
function keep(incoming) {
  deliverInTurn(spool.add(entryOf(incoming)));
}

/** @param {WAMessage} incoming */
function entryOf({ key, message, pushName, messageTimestamp }) {
  const { Message } = baileys.proto;
  try {
    const asJson = { longs: Number, enums: String, bytes: String };
    const content = Message.toObject(Message.fromObject(message ?? {}), asJson);
    return { key, content, name: pushName ?? "", at: baileys.toNumber(messageTimestamp), me: me() };
  } catch (error) {
    return { key, trouble: String(error) };
  }
}

/** @param {string} name */
function deliverInTurn(name) {
  delivered = delivered.then(() => deliver(name)).catch(leave);
}

/** One with `trouble` is set aside, or every later sidecar would stop at it. @param {string} name */
async function deliver(name) {
  const entry = spool.read(name);
  const event = entry.trouble
    ? entry
    : await explained(entry).catch((error) => ({ ...entry, trouble: String(error) }));
  // Without a connection the lookups have failed, so the next sidecar makes them again.
  if (isOpen) tell({ spooled: name, event });
}

/** @param {any} entry */
async function explained(entry) {
  const { key } = entry;
  const sender = key.fromMe ? entry.me : await senderOf(key);
  const isGroup = isJidGroup(key.remoteJid);
  const chat = isGroup ? key.remoteJid : sender.lid || sender.phone;
  const group = isGroup ? await groupOf(chat).catch((error) => warn(String(error))) : undefined;
  remember(chat, { key, message: baileys.proto.Message.fromObject(entry.content) });
  return { ...entry, sender, chat, subject: group?.subject };
}

/** Both of a person's ids, where they can be had. @param {WAMessage["key"]} key */
async function senderOf(key) {
  const given = key.participant || key.remoteJid || "";
  const other = jidNormalizedUser(key.participantAlt || key.remoteJidAlt);
  const { lidMapping } = socket.signalRepository;
  const lookUp = () =>
    isLidUser(given) ? lidMapping.getPNForLID(given) : lidMapping.getLIDForPN(given);
  const found =
    other || jidNormalizedUser((await lookUp().catch((error) => warn(String(error)))) ?? "");
  return isLidUser(given) ? { lid: given, phone: found } : { lid: found, phone: given };
}

/** @param {string} chat @param {WAMessage} message */
function remember(chat, message) {
  const content = normalizeMessageContent(message.message) ?? {};
  const type = getContentType(content);
  if (!type || content.reactionMessage || content.protocolMessage) return;
  lifetimes.set(chat, /** @type {any} */ (content[type])?.contextInfo?.expiration ?? 0);
  quotable.set(`${chat} ${message.key.participant ?? ""}/${message.key.id}`, message);
  if (quotable.size > MOST_QUOTABLE) quotable.delete(quotable.keys().next().value ?? "");
}

// Sending.

/** For each message on its way, who waits for the server's error code. @type {Map<string, (code: number) => void>} */
const awaited = new Map();
socket.ws.on("CB:ack,class:message", ({ attrs }) =>
  awaited.get(attrs.id)?.(Number(attrs.error ?? 0)),
);

/** With no content, it shows typing. @param {{ to: string, content?: AnyMessageContent, messageId: string, quoting: string }} request */
async function perform({ to, content, messageId, quoting }) {
  if (!isOpen) throw { data: baileys.DisconnectReason.connectionClosed, message: "Not connected" };
  if (!content) return socket.sendPresenceUpdate("composing", to);
  // `sendMessage` returns once the message is written, which says nothing of its arrival.
  const acknowledged = new Promise((resolve) => awaited.set(messageId, resolve));
  const quoted = quotable.get(`${to} ${quoting}`);
  const ephemeralExpiration = "react" in content ? 0 : lifetimes.get(to);
  try {
    await socket.sendMessage(to, content, { messageId, quoted, ephemeralExpiration });
    const code = await acknowledged;
    if (code) throw { data: code, message: "The server refused the message" };
  } finally {
    awaited.delete(messageId);
  }
}
