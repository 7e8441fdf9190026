package sys

import (
	"errors"
	"io"
	"os"
)

const (
	// RecordSize is the most plaintext in one record of an encrypted socket. The peer
	// can use none of a record until it has all of it.
	RecordSize = 16 << 10
	// sealBatch is about the most ciphertext that one system call sends.
	sealBatch = 128 << 10
)

// A secureStream is the encrypting half of a Socket. It works in the caller's
// goroutine, and counts plaintext as written only once TCP has its whole record.
type secureStream struct {
	cipher Cipher
	under  *Underlay

	starved bool  // the cipher holds nothing that it could return
	failure error // why reading has ended

	gathered []byte   // short buffers, to share a record
	records  []record // those that TCP doesn't have whole, oldest first

	// Offsets in the plaintext: delivered <= reported <= flushed <= sealed.
	sealed, flushed, reported, delivered int64
	acknowledged                         int64 // in the ciphertext, as last seen
}

// A record notes where one ends, in each stream.
type record struct{ plain, cipher int64 }

// read is Socket.Read. An error that follows data is kept for the next call.
func (s *secureStream) read(v *Vector) (int, error) {
	defer v.Reset()
	total, err := 0, s.failure
	s.under.dry = false
	if err == nil && s.starved {
		err = s.under.peek() // an empty poll needn't trouble the cipher
	}
	for i := 0; i < v.count && err == nil; i++ {
		for b := v.at(i); len(b) > 0 && err == nil; {
			var n int
			n, err = s.cipher.Read(b)
			b, total = b[n:], total+n
		}
	}
	if s.starved = errors.Is(err, os.ErrDeadlineExceeded); !s.starved {
		s.failure = err
	}
	if total > 0 {
		return total, nil
	}
	return 0, s.failure
}

// write is Socket.Write. The start of v may have been sealed by an earlier call.
func (s *secureStream) write(v *Vector) (int, error) {
	defer v.Reset()
	offered := 0
	for i := range v.count {
		offered += len(v.at(i))
	}
	room, err := s.flush()
	for room && err == nil && s.sealed-s.reported < int64(offered) {
		if err = s.sealFrom(v, int(s.sealed-s.reported)); err == nil {
			room, err = s.flush()
		}
	}
	n := min(int(s.flushed-s.reported), offered)
	s.reported += int64(n)
	return n, err
}

// sealFrom encrypts a batch of v, after skipping so many bytes.
func (s *secureStream) sealFrom(v *Vector, skip int) error {
	s.gathered = s.gathered[:0]
	for i := range v.count {
		b := v.at(i)
		skipped := min(skip, len(b))
		for b, skip = b[skipped:], skip-skipped; len(b) > 0; {
			piece := b[:min(len(b), RecordSize-len(s.gathered))]
			if b = b[len(piece):]; len(piece) < RecordSize {
				if s.gathered = append(s.gathered, piece...); len(s.gathered) < RecordSize {
					continue
				}
				piece, s.gathered = s.gathered, s.gathered[:0]
			}
			if err := s.seal(piece); err != nil || len(s.under.output) >= sealBatch {
				return err
			}
		}
	}
	return s.seal(s.gathered)
}

func (s *secureStream) seal(plain []byte) error {
	if len(plain) == 0 {
		return nil
	}
	if _, err := s.cipher.Write(plain); err != nil {
		return err
	}
	u := s.under
	s.sealed += int64(len(plain))
	s.records = append(s.records, record{s.sealed, u.sent + int64(len(u.output)-u.flushed)})
	return nil
}

func (s *secureStream) flush() (all bool, err error) {
	all, err = s.under.flush()
	whole := 0
	for ; whole < len(s.records) && s.records[whole].cipher <= s.under.sent; whole++ {
		s.flushed = s.records[whole].plain
	}
	s.records = s.records[:copy(s.records, s.records[whole:])]
	return all, err
}

// unacknowledged turns TCP's count of ciphertext into one of plaintext. It errs high,
// but what it implies has been delivered grows when TCP advances, and only then.
func (s *secureStream) unacknowledged(queued int) int {
	if acknowledged := s.under.sent - int64(queued); acknowledged != s.acknowledged {
		s.acknowledged = acknowledged
		s.delivered = max(s.delivered+1, s.reported-int64(queued))
		s.delivered = min(s.delivered, s.reported-int64(min(queued, 1)))
	}
	return int(s.reported - s.delivered)
}

// finish moves the stream to file, and returns the ciphertext that remains to be sent:
// what is already sealed, then last, and then the closing record.
func (s *secureStream) finish(file io.Reader, last []byte) []byte {
	u := s.under
	u.release() // or closing would reset the connection
	u.file = file
	// The closing record vouches for the stream, so one that has failed gets none.
	if s.failure == nil || PeerGone(s.failure) {
		if _, err := s.cipher.Write(last); err == nil {
			_ = s.cipher.CloseWrite() // without it the peer sees a failure, as it should
		}
	}
	return u.output[u.flushed:]
}

// Encrypted reports whether the socket came from an Underlay.
func (s *Socket) Encrypted() bool { return s.secure != nil }

// Arrived returns how much ciphertext an encrypted socket has received, including
// that of a record which is still incomplete.
func (s *Socket) Arrived() uint64 {
	if s.secure == nil {
		return 0
	}
	return s.secure.under.arrived
}

// Committed returns how many bytes of the last Write were encrypted, but not reported
// as written. They can't be taken back: the next Write must begin with them, and
// [ClosingSocket.Finish] sends them of its own accord.
func (s *Socket) Committed() int {
	if s.secure == nil {
		return 0
	}
	return int(s.secure.sealed - s.secure.reported)
}
