// As much of MQTT 3.1.1 over WebSocket as a subscriber needs.
'use strict';

const mqtt = (() => {
  const CONNECT = 1, CONNACK = 2, PUBLISH = 3, PUBACK = 4, SUBSCRIBE = 8, SUBACK = 9, PINGREQ = 12;
  const KEEP_ALIVE = 120; // seconds; a hidden tab's timers may fire only once a minute
  const BAD_LOGIN = [4, 5];

  const uint16 = n => [n >> 8, n & 255];

  function string(text) {
    const bytes = new TextEncoder().encode(text);
    return [...uint16(bytes.length), ...bytes];
  }

  function packet(type, flags, body) {
    const head = [type << 4 | flags];
    let rest = body.length;
    do {
      head.push(rest & 127 | (rest > 127 ? 128 : 0));
    } while ((rest >>= 7) > 0);
    return Uint8Array.from([...head, ...body]);
  }

  // first returns the packet that bytes start with, or null if it is not all there.
  function first(bytes) {
    for (let at = 1, length = 0; at < bytes.length; at++) {
      length += (bytes[at] & 127) << 7 * (at - 1);
      if (bytes[at] < 128) {
        const end = at + 1 + length;
        return end > bytes.length ? null : {type: bytes[0] >> 4, qos: bytes[0] >> 1 & 3, body: bytes.subarray(at + 1, end), end};
      }
    }
    return null;
  }

  // subscribe stays subscribed at QoS 1 until the function that it returns is called, or the broker
  // refuses. The session is kept, so the broker queues what arrives while the connection is down.
  function subscribe({url, username, password, filter, onMessage, onState}) {
    const clientID = Array.from(crypto.getRandomValues(new Uint8Array(11)), b => b.toString(16).padStart(2, '0')).join('');
    let socket, pinging, retry, failures = 0;

    function stop() {
      clearInterval(pinging);
      clearTimeout(retry);
      socket.onopen = socket.onmessage = socket.onclose = null;
      socket.close();
    }

    function refused(reason) {
      stop();
      onState(reason);
    }

    function lost() {
      stop();
      onState('Cannot reach the broker; trying again.');
      retry = setTimeout(connect, Math.min(500 * 2 ** failures++, 30_000) * (0.5 + Math.random()));
    }

    function handle({type, qos, body}) {
      if (type === CONNACK) {
        if (BAD_LOGIN.includes(body[1])) refused('The broker refused this grant and token.');
        else if (body[1] !== 0) lost();
        else socket.send(packet(SUBSCRIBE, 2, [...uint16(1), ...string(filter), 1]));
      } else if (type === SUBACK) {
        failures = 0;
        if (body[2] === 0x80) refused('The broker refused this topic.');
        else onState('Listening.');
      } else if (type === PUBLISH) {
        const afterTopic = 2 + (body[0] << 8 | body[1]);
        onMessage(new TextDecoder().decode(body.subarray(afterTopic + (qos ? 2 : 0))));
        if (qos) socket.send(packet(PUBACK, 0, body.subarray(afterTopic, afterTopic + 2)));
      }
    }

    function connect() {
      let unread = new Uint8Array(), silent = false;
      socket = new WebSocket(url, 'mqtt');
      socket.binaryType = 'arraybuffer';
      socket.onclose = lost;
      socket.onopen = () => socket.send(packet(CONNECT, 0, [
        ...string('MQTT'), 4, 0xC0, ...uint16(KEEP_ALIVE), ...string(clientID), ...string(username), ...string(password),
      ]));
      // A frame may hold several packets, or part of one.
      socket.onmessage = ({data}) => {
        const joined = new Uint8Array(unread.length + data.byteLength);
        joined.set(unread);
        joined.set(new Uint8Array(data), unread.length);
        unread = joined;
        silent = false;
        for (let next; socket.onmessage && (next = first(unread)); unread = unread.subarray(next.end)) handle(next);
      };
      pinging = setInterval(() => {
        if (silent || socket.readyState !== WebSocket.OPEN) return lost();
        silent = true;
        socket.send(packet(PINGREQ, 0, []));
      }, KEEP_ALIVE * 1000 / 4);
    }

    connect();
    return stop;
  }

  return {subscribe};
})();
