package main

import (
	"strings"

	"github.com/darter-rdma/darter/internal/cure"
)

// commandCures replaces the library's cures that name its Go API with what a user of the
// command can do. Where that is nothing, the command's own cure follows.
var commandCures = strings.NewReplacer(
	cure.SetSecret, "by --secret-file or DARTER_SECRET_FILE",
	cure.SetTransport, "",
	cure.SetInsecure, "add --insecure",
	cure.SetTLS, "; the command has no TLS, so check the address",
	cure.UseDial, "messages",
	cure.UseStream, "streams",
	cure.CheckTransport+cure.SetMPARevision, "",
)
