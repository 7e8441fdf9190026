package main

import "strings"

// commandCures replaces the library's cures that name its Go API with what a user of the
// command can do. Where that is nothing, the command's own cure follows.
var commandCures = strings.NewReplacer(
	"by Options.Secret or", "by --secret-file or",
	", or Options.Transport, and put any adapter in Options.Devices", "",
	"set Options.Insecure", "add --insecure",
	"streams; use DialStream", "streams",
	"messages; use Dial", "messages",
	"; set Options.TLS at both ends or at neither", "; the command has no TLS, so check the address",
	"; is it of the same transport? If it speaks only MPA revision 1, set Options.MPARevision", "",
)
