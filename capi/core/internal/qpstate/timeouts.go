package qpstate

import "time"

const (
	// MaxTimer is the largest value of the attributes that encode a time.
	MaxTimer = 31
	// MaxRetries is the largest count of retries.
	MaxRetries = 7

	// An adapter answers whatever its program is doing. A process may have to wait for a core, so it is given at least this long.
	leastTimeout         = 4 * time.Second
	leastReceiverTimeout = 20 * time.Millisecond
)

// Timeout returns how long a peer may be silent, given timeout and retry_cnt. Zero is for ever.
func Timeout(exponent, retries uint8) time.Duration {
	if exponent == 0 {
		return 0
	}
	return max(4096*time.Nanosecond<<exponent*time.Duration(retries+1), leastTimeout)
}

// ReceiverTimeout returns how long a message may wait for a receive, given min_rnr_timer and rnr_retry. Zero is for ever.
func ReceiverTimeout(timer, retries uint8) time.Duration {
	if retries == MaxRetries {
		return 0
	}
	// From code 2 on, the times go 20, 30, 40, 60, 80 ... µs, and code 0 stands for 32.
	code := (timer+MaxTimer)%(MaxTimer+1) + 1
	wait := 5 * time.Microsecond * time.Duration(2+code%2) << (code / 2)
	return max(wait*time.Duration(retries), leastReceiverTimeout)
}
