package launcher

import (
	"errors"
	"net"
)

func adopt(int) (net.Conn, error) {
	return nil, errors.New("a process inherits no numbered descriptors on Windows, where the launcher must set PMI_PORT")
}
