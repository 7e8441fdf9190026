package mux

const (
	FewAwake, RestAfter            = fewAwake, restAfter
	MaxSend, MaxKept, MaxKeptInAll = maxSend, maxKept, maxKeptInAll
)

// Holdings is what an exchange has beyond its idle lines.
type Holdings struct{ Awake, Due, Kept, Leaving int }

func (x *Exchange) Holdings() Holdings { return Holdings{x.awake.Len(), len(x.due), x.kept, x.leaving} }

func (x *Exchange) Watched() int { return len(x.round) }

func (l *Line) Awake() bool { return l.activity != nil }
