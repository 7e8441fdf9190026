// Package handshake makes an authenticated connection between two nodes, on the best
// transport that both can use.
//
// # Hand-over
//
// When a [Conn] is handed out, its completion queue is empty, no receive is posted, the
// handshake has no memory registered, and nothing of it is still on its way to this
// end. The accepting end prepares to receive, and calls [Conn.Confirm]. That ends
// [Dial], and the dialer speaks first.
//
// # The exchange
//
// The first connection is on the transport of the node's port. It gives no remote
// rights unless and until it is chosen, and neither does any other whose device can withhold
// them. Those others are accepted only once their join has proved the secret.
//
//	dialer                        listener
//	hello       --------------->              private data of the first connection
//	            <---------------  challenge   private data, or a refusal in a rejection
//	proof       --------------->              a send
//	            <---------------  offer       a send, or a refusal
//	  join      - - - - - - - ->              private data on each better transport,
//	            <- - - - - - - -  welcome       until one works
//	  knock     - - - - - - - ->              a send on that connection
//	choice      --------------->              a send on the first connection
//	            <---------------  confirmation  an empty send on the chosen connection
//
// The knock is there because iWARP may let only the connecting end speak first. Where sends are
// acknowledged, it also shows that they pass. Linux's siw overlooks what arrives just after it has
// accepted, until more comes, so a dialer that awaits an iWARP adapter's confirmation adds empty writes.
//
// Transports meet if they have one name, unless their wires differ. Those of one wire also meet
// if both are adapters, or if an end insists on its adapter. For a dialer that does, a listener
// with no open route of that wire wakes its reserve, or opens a second port on its first transport.
//
// A transport in reserve is offered only if the listener insists on it or the proof wants it,
// and tried only if it is offered. So only a client that has proved itself can wake one.
//
// # Wire format
//
// This is version 1. A message is "DRTR", a byte for its kind, and these fields, whose
// sizes are in bytes:
//
//	1 hello         lowest version 1, highest version 1, service 1, flags 1 (has a secret), nonce 32
//	2 refusal       lowest version 1, highest version 1, cause 1, service 1
//	3 challenge     version 1, nonce 32
//	4 proof         count 1, up to 8 names of the transports that the dialer wants, the
//	                wire of the adapter that it insists on or none, MAC
//	5 offer         terms, flags 1 (wants confidentiality), the dialer's and the listener's
//	                address as the listener sees them, count 1, 1 to 8 routes, MAC
//	6 choice        terms, index of a route or 255 for none 1, the dialer's name for it,
//	                flags 1 (tag offload), count 1, up to 16 skips, landmark, MAC
//	7 join          ticket 16, MAC
//	8 welcome       MAC
//	9 knock
//
//	terms           incarnation 4, messages 4, bytes 4, flags 1 (offload), the ticket of a
//	                promotion 8
//	route           name, wire or none, reason against it or none, flags 1 (tag offload,
//	                confidential, adapter, insisted on), address, ticket 16, landmark; the last
//	                route is the first connection, or the second port
//	skip            name, reason
//	landmark        address 8, key 4 of a byte to read in place of an empty read, or zeros
//	address         IPv6 or IPv4-mapped 16, port 2
//	name, wire      length 1, up to 32 of UTF-8
//	reason          length 1, up to 200 of UTF-8
//
// Numbers are big-endian, and flags are listed from the lowest bit. The services are
// 0 for messages, 1 for streams and 2 for promotions. The causes, from 1, are: malformed, unknown version,
// other service, secret needed, secret unexpected, wrong secret, not invited, unavailable,
// at a limit, full.
//
// A message holds at most 4096 bytes. Unknown flags, and bytes between the last known
// field and the MAC or the end, are ignored. But a join and a welcome have their MAC right
// after their fields, since an adapter pads them; they fit its 56 bytes. Every version keeps the
// refusal and the first seven bytes of the hello.
//
// # Authentication
//
// The key is HMAC-SHA256 of the secret, which may be empty, under "darter handshake key".
// The transcript is the messages so far, each preceded by its length in 2 bytes. A MAC is
// HMAC-SHA256, under the key, of the sender's role ("dialer" or "listener"), a zero byte,
// and the transcript, which ends with this message less its MAC. Messages enter the
// transcript without their MACs. A join and its welcome continue a copy of it, made after
// the offer, and a ticket works once.
//
// If there is a secret, and a connection has a [verbs.ConnInfo.ChannelBinding], that enters the
// transcript like a message, but is never sent: the first connection's after the
// challenge, and a joined one's after the join. A proxy that ends TLS has a different
// binding with each end, so the proof or the welcome that it relays is wrong.
//
// The listener proves nothing to a stranger, and neither end tells one its terms. But
// whoever records a proof, or poses as the listener, can test guesses of the secret,
// which must be long and random.
// What follows the handshake is protected only by the transport.
package handshake
