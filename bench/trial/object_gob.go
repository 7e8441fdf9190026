package main

import (
	"encoding/gob"
	"net"
)

// A gobCourier keeps one encoder and one decoder, so a type is described once. It adds
// no buffer, which would only copy: the encoder writes a value with one call, and the
// decoder has a buffer of its own, which long reads bypass.
type gobCourier struct {
	encoder *gob.Encoder
	decoder *gob.Decoder
}

func (c gobCourier) send(v *value) error { return c.encoder.Encode(v) }

func (c gobCourier) receive(v *value) error { return c.decoder.Decode(v) }

// A slicingCourier takes a value apart, and sends each slice as a message. That is more
// than a program asks of gob when it sends a value, but it keeps gob's buffers in the
// cache, and lets the two ends overlap.
type slicingCourier gobCourier

func (c slicingCourier) send(v *value) error {
	err := c.encoder.Encode(v.Last)
	for i := 0; i < len(v.Slices) && err == nil; i++ {
		err = c.encoder.Encode(v.Slices[i])
	}
	return err
}

func (c slicingCourier) receive(v *value) error {
	err := c.decoder.Decode(&v.Last)
	if v.Slices == nil {
		v.Slices = make([][]byte, objectSlices)
	}
	for i := 0; i < objectSlices && !v.Last && err == nil; i++ {
		err = c.decoder.Decode(&v.Slices[i])
	}
	return err
}

func newGobShipper(s spec, conn net.Conn) side {
	c := gobCourier{gob.NewEncoder(conn), gob.NewDecoder(conn)}
	if s.with == "gob-slices" {
		return newShipper(s, slicingCourier(c), nil)
	}
	return newShipper(s, c, nil)
}

func initiateGob(s spec, address string) (side, error) {
	conn, err := tcpSockets.dial(s, address)
	if err != nil {
		return nil, err
	}
	return newGobShipper(s, conn), nil
}

func respondToGob(s spec, announce func(string)) (side, error) {
	listener, err := tcpSockets.listen(s)
	if err != nil {
		return nil, err
	}
	announce(listener.Addr().String())
	conn, err := listener.Accept()
	if err != nil {
		return nil, err
	}
	return newGobShipper(s, conn), nil
}
